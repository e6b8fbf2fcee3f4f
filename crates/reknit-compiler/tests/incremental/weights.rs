//! Passes see facts about weights, never their values.

use crate::{
    model::{
        self, Function, SPELLINGS, Spelling, Step,
        Values::{self, Seeded, StartingWith},
        Weight,
    },
    session::Session,
};

const FILTER: usize = 0;
const SCALE: usize = 1;
const OFFSET: usize = 2;
const MEAN: usize = 3;
const VARIANCE: usize = 4;

type Layers = [[Values; 5]; 2];

fn layers() -> Layers {
    [[0, 1, 2, 3, 4].map(Seeded), [5, 6, 7, 8, 9].map(Seeded)]
}

/// Each layer is a convolution and a batch norm, which fold to two recipes: a filter and a bias.
fn network(layers: Layers, spelling: Spelling) -> String {
    let (image, vector) = ("tensor<1x4x4x32xf32>", "tensor<32xf32>");
    let mut text = format!("func.func @main(%x0: {image}) -> {image} {{\n");
    let mut resources = Vec::new();
    for (n, layer) in layers.into_iter().enumerate() {
        for (role, values) in layer.into_iter().enumerate() {
            let shape: &[usize] = if role == FILTER { &[1, 1, 32, 32] } else { &[32] };
            let constant = Weight(values, spelling).op(shape, &mut resources);
            text += &format!("%w{n}_{role} = {constant}\n");
        }
        text += &format!(
            "%c{n} = stablehlo.convolution(%x{n}, %w{n}_0) \
               dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {{stride = [1, 1]}} \
               {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} \
               : ({image}, tensor<1x1x32x32xf32>) -> {image}
             %x{} = \"stablehlo.batch_norm_inference\"(%c{n}, %w{n}_1, %w{n}_2, %w{n}_3, %w{n}_4) \
               {{epsilon = 1.0e-3 : f32, feature_index = 3 : i64}} \
               : ({image}, {vector}, {vector}, {vector}, {vector}) -> {image}\n",
            n + 1
        );
    }
    format!("{text}return %x2 : {image}\n}}\n{}", model::resource_table(&resources))
}

#[test]
fn a_new_weight_evaluates_only_the_recipes_that_use_it() {
    for spelling in SPELLINGS {
        let mut layers = layers();
        let (mut session, mut last) = Session::start(&network(layers, spelling));
        // The four recipes, and each layer's slope, to see that it is finite.
        assert_eq!(last.work.constants_evaluated, 6, "{spelling:?}");
        for (role, evaluated) in [(FILTER, 1), (OFFSET, 1), (MEAN, 1), (SCALE, 3), (VARIANCE, 3)] {
            layers[1][role] = Seeded(100 + role);
            let built = session.save(&network(layers, spelling));
            assert_eq!(built.work.passes_run, [], "{spelling:?} {role}");
            assert_eq!(built.work.constants_evaluated, evaluated, "{spelling:?} {role}");
            assert!(built.bytes != last.bytes, "{spelling:?} {role}");
            last = built;
        }
    }
}

#[test]
fn a_new_spelling_runs_no_pass() {
    let (mut session, first) = Session::start(&network(layers(), Spelling::Resource));
    for spelling in SPELLINGS {
        let built = session.save(&network(layers(), spelling));
        assert_eq!(built.work.passes_run, []);
        assert!(built.bytes == first.bytes);
    }
}

#[test]
fn a_scale_that_becomes_infinite_is_no_longer_folded() {
    for spelling in SPELLINGS {
        let mut edited = layers();
        edited[0][SCALE] = StartingWith(f32::INFINITY);
        let (mut session, first) = Session::start(&network(layers(), spelling));
        let is_blocked = |session: &Session| {
            let mut reasons = session.compiler.remarks().into_iter().filter_map(|it| it.blocked);
            reasons.any(|reason| reason.contains("not finite"))
        };
        assert!(!is_blocked(&session));

        let built = session.save(&network(edited, spelling));
        assert_eq!(built.functions(), ["main"]);
        assert!(built.work.passes_reused > 0, "the passes that never asked need not run");
        assert!(is_blocked(&session));

        assert!(session.save(&network(layers(), spelling)).bytes == first.bytes);
    }
}

#[test]
fn equal_weights_part_and_meet_again() {
    for spelling in SPELLINGS {
        let text = |seeds: [usize; 2]| {
            let steps = seeds.map(|seed| Step::Dense(Weight(Seeded(seed), spelling)));
            model::text(&[Function::public("main", steps.into())])
        };
        let (mut session, equal) = Session::start(&text([1, 1]));
        assert_eq!(session.save(&text([2, 2])).work.passes_run, []);

        let parted = session.save(&text([2, 3]));
        assert_eq!(parted.functions(), ["main"]);
        assert!(parted.bytes.unwrap().len() > equal.bytes.as_ref().unwrap().len());

        assert!(session.save(&text([1, 1])).bytes == equal.bytes);
    }
}
