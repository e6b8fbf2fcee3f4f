//! The rule fuzzer: mutants of each case must still compute what their own source does.
//!
//! `cargo xtask fuzz` runs it for longer, through `FUZZ_MUTANTS` and `FUZZ_SEED`.

use crate::{
    case::{Case, Runners},
    check::{self, ROUNDS},
    mutate::mutate,
    numbers::Random,
    program::Program,
    rule_names, workspace,
};

pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Whether the source runs, and gives real results that are far from overflowing, and have not underflowed.
fn is_tame(case: &Case) -> bool {
    let is_moderate =
        |it: &reknit_tensor::Tensor| it.all(|x| x.abs() < 1e4) && !it.all(|x| x == 0.0);
    let Ok(program) = Program::parse(case.text.as_bytes()) else { return false };
    program.entries().iter().enumerate().all(|(entry, function)| {
        let is_real = function.header.results.iter().all(|(ty, _)| ty.storage().is_some());
        is_real
            && (1..=ROUNDS).map(Random::new).all(|mut random| {
                let types = function.header.argument_types();
                let inputs: Vec<_> =
                    types.iter().map(|ty| random.tensor(ty, case.inputs)).collect();
                program.run(entry, &inputs).is_ok_and(|outputs| outputs.iter().all(is_moderate))
            })
    })
}

pub(crate) fn mutants_keep_their_results() {
    let (mutants, seed) = (setting("FUZZ_MUTANTS", 2), setting("FUZZ_SEED", 0));
    let (mut never_fired, mut failures, mut checked) = (rule_names().clone(), Vec::new(), 0);
    // The error of quantization is bounded only for the case as it is, and only that has a reference.
    let is_exact = |it: &&Case| {
        let mut passes = it.passes.iter().flatten();
        let is_lossy = it.quantization.is_some() || passes.any(|(pass, _)| pass.is_lossy);
        it.error.is_none() && it.runners != Runners::Neither && !is_lossy && it.reference.is_none()
    };
    for case in Case::all().iter().filter(is_exact) {
        // A case's mutants do not depend on the cases before it.
        let mut random = Random::new(
            case.title()
                .bytes()
                .fold(seed, |seed, it| seed.wrapping_mul(31).wrapping_add(it.into())),
        );
        let attempt = |_| {
            let changes = 1 + random.below(3);
            let text =
                (0..changes).try_fold(case.text.clone(), |text, _| mutate(&text, &mut random))?;
            Some(Case {
                text,
                name: case.name.clone(),
                passes: case.passes.clone(),
                definitions: case.definitions.clone(),
                reference: None,
                expectations: Vec::new(),
                error: None,
                ..*case
            })
            .filter(is_tame)
        };
        for mutant in (0..mutants * 10).filter_map(attempt).take(mutants as usize) {
            match check::check_if_built(&mutant) {
                Ok(None) => {}
                Ok(Some(remarks)) => {
                    checked += 1;
                    remarks
                        .iter()
                        .filter(|it| it.blocked.is_none())
                        .for_each(|it| _ = never_fired.remove(&it.rule));
                }
                Err(error) => {
                    let path = workspace().join(format!("target/mutant-{}.mlir", failures.len()));
                    std::fs::write(&path, &mutant.text).unwrap();
                    failures.push(format!("{}, from {}\n    {error}", path.display(), case.name));
                }
            }
        }
    }
    println!("{checked} mutants were checked. These rules never fired in them: {never_fired:?}");
    assert!(failures.is_empty(), "{} mutants fail:\n{}", failures.len(), failures.join("\n"));
    assert!(checked > 100, "hardly any mutant is valid");
}
