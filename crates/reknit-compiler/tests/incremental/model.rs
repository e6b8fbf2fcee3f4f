//! Small models that are easy to edit: each function is a chain of steps on one row of floats.

const WIDTH: usize = 32;
const ROW: &str = "tensor<1x32xf32>";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Spelling {
    Hex,
    Decimal,
    Resource,
}

pub(crate) const SPELLINGS: [Spelling; 3] = [Spelling::Hex, Spelling::Decimal, Spelling::Resource];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Values {
    /// Positive, and equal for equal seeds.
    Seeded(usize),
    Splat(f32),
    /// As seeded, but for the first.
    StartingWith(f32),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Weight(pub(crate) Values, pub(crate) Spelling);

impl Weight {
    pub(crate) fn seeded(seed: usize) -> Weight {
        Weight(Values::Seeded(seed), Spelling::Hex)
    }

    /// The constant op. Its entry in the table of resources, if it needs one, goes to `resources`.
    pub(crate) fn op(self, shape: &[usize], resources: &mut Vec<String>) -> String {
        let seeded = |seed, index| 0.5 + seed as f32 / 1024.0 + (index * 37 % 101) as f32 / 128.0;
        let value = |index| match self.0 {
            Values::Seeded(seed) => seeded(seed, index),
            Values::Splat(value) => value,
            Values::StartingWith(value) if index == 0 => value,
            Values::StartingWith(_) => seeded(0, index),
        };
        let values: Vec<f32> = (0..shape.iter().product()).map(value).collect();
        let hex = || -> String {
            values.iter().map(|it| format!("{:08X}", it.to_bits().swap_bytes())).collect()
        };
        let literal = match self.1 {
            Spelling::Hex => format!("dense<\"0x{}\">", hex()),
            Spelling::Decimal => format!("dense<{}>", nested(&values, shape)),
            Spelling::Resource => {
                let name = format!("blob{}", resources.len());
                resources.push(format!("{name}: \"0x04000000{}\"", hex()));
                format!("dense_resource<{name}>")
            }
        };
        let shape: String = shape.iter().map(|size| format!("{size}x")).collect();
        format!("stablehlo.constant {literal} : tensor<{shape}f32>")
    }
}

fn nested(values: &[f32], shape: &[usize]) -> String {
    match shape.split_first() {
        None if values[0].is_finite() => format!("{:?}", values[0]),
        None => format!("0x{:08X}", values[0].to_bits()),
        Some((size, inner)) => {
            let rows = values.chunks(values.len() / size).map(|row| nested(row, inner));
            format!("[{}]", rows.collect::<Vec<_>>().join(", "))
        }
    }
}

pub(crate) fn resource_table(resources: &[String]) -> String {
    if resources.is_empty() {
        return String::new();
    }
    format!("{{-# dialect_resources: {{ builtin: {{\n{}\n}} }} #-}}\n", resources.join(",\n"))
}

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Unary(&'static str),
    Binary(&'static str, Weight),
    Dense(Weight),
    /// A product between `mark_tensor` calls, which a pass outlines into a function of its own.
    Marked(Weight),
    Call(String),
    Unconvertible,
}

#[derive(Debug, Clone)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) is_public: bool,
    pub(crate) steps: Vec<Step>,
}

impl Function {
    pub(crate) fn public(name: impl Into<String>, steps: Vec<Step>) -> Function {
        Function { name: name.into(), is_public: true, steps }
    }

    pub(crate) fn private(name: impl Into<String>, steps: Vec<Step>) -> Function {
        Function { name: name.into(), is_public: false, steps }
    }

    fn text(&self, resources: &mut Vec<String>) -> String {
        let Function { name, is_public, steps } = self;
        let visibility = if *is_public { "public" } else { "private" };
        let mut text = format!("func.func {visibility} @{name}(%x0: {ROW}) -> {ROW} {{\n");
        for (n, step) in steps.iter().enumerate() {
            let op = match step {
                Step::Unary(op) => format!("stablehlo.{op} %x{n} : {ROW}"),
                Step::Binary(op, weight) => {
                    text += &format!("  %w{n} = {}\n", weight.op(&[1, WIDTH], resources));
                    format!("stablehlo.{op} %x{n}, %w{n} : {ROW}")
                }
                Step::Dense(weight) => {
                    text += &format!("  %w{n} = {}\n", weight.op(&[WIDTH, WIDTH], resources));
                    format!(
                        "stablehlo.dot_general %x{n}, %w{n}, contracting_dims = [1] x [0] \
                         : ({ROW}, tensor<{WIDTH}x{WIDTH}xf32>) -> {ROW}"
                    )
                }
                Step::Marked(weight) => {
                    text += &format!("  %w{n} = {}\n", weight.op(&[1, WIDTH], resources));
                    text += &format!("  %in{n} = {}\n", mark(&format!("%x{n}"), n, true));
                    text += &format!("  %out{n} = stablehlo.multiply %in{n}, %w{n} : {ROW}\n");
                    mark(&format!("%out{n}"), n, false)
                }
                Step::Call(callee) => format!("call @{callee}(%x{n}) : ({ROW}) -> {ROW}"),
                Step::Unconvertible => {
                    format!("stablehlo.custom_call @mystery(%x{n}) : ({ROW}) -> {ROW}")
                }
            };
            text += &format!("  %x{} = {op} loc(\"step{n}\"(\"net.py\":{}:1))\n", n + 1, n + 1);
        }
        text + &format!("  return %x{} : {ROW}\n}}\n", steps.len())
    }
}

fn mark(value: &str, id: usize, is_input: bool) -> String {
    let config = format!(
        r#"{{"name": "test.scale", "pos": 0, "id": "{id}", "is_input": {is_input}, "attr": null}}"#
    );
    format!(
        "stablehlo.custom_call @mark_tensor({value}) {{backend_config = {config:?}}} \
         : ({ROW}) -> {ROW}"
    )
}

pub(crate) fn text(functions: &[Function]) -> String {
    let mut resources = Vec::new();
    let functions: String = functions.iter().map(|it| it.text(&mut resources)).collect();
    format!("module {{\n{functions}}}\n{}", resource_table(&resources))
}

/// A dense layer and a scale that folds into it. The code is the same for every seed.
pub(crate) fn layer(seed: usize) -> Vec<Step> {
    let weight = Weight::seeded(seed);
    vec![Step::Dense(weight), Step::Binary("multiply", weight), Step::Unary("tanh")]
}

/// `entry0` to `entry19`.
pub(crate) fn twenty_entries() -> Vec<Function> {
    (0..20).map(|n| Function::public(format!("entry{n}"), layer(n))).collect()
}

/// `helper0` to `helper19`, which differ in their weights alone, and then `main`, which calls them.
pub(crate) fn twenty_helpers() -> Vec<Function> {
    let helpers = (0..20).map(|n| Function::private(format!("helper{n}"), layer(n)));
    let calls = (0..20).map(|n| Step::Call(format!("helper{n}")));
    helpers.chain([Function::public("main", calls.collect())]).collect()
}

/// `helper0`, `entry0`, `helper1`…, where the helpers differ in their weights alone.
pub(crate) fn twenty_entries_with_helpers() -> Vec<Function> {
    let pair = |n| {
        let entry = Function::public(format!("entry{n}"), vec![Step::Call(format!("helper{n}"))]);
        [Function::private(format!("helper{n}"), layer(n)), entry]
    };
    (0..20).flat_map(pair).collect()
}
