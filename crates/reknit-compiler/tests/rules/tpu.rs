//! Random programs for a TPU and its host must give the same once they are divided between the two.

use crate::{
    case::{Case, Runners},
    check,
    fuzz::setting,
    numbers::Random,
};

const PRELUDE: &str = r#"!open = tensor<?xf32>
!var = tensor<!tf_type.resource<!2>>
module attributes {tf.devices = ["/device:CPU:0"]} {
"#;

/// A value's name, and its type.
type Named = (String, &'static str);

struct Writer {
    random: Random,
    text: String,
    values: usize,
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn fresh(&mut self, ty: &'static str) -> Named {
        self.values += 1;
        (format!("%v{}", self.values), ty)
    }

    fn pick(&mut self, pool: &[Named]) -> Named {
        pool[self.random.below(pool.len())].clone()
    }

    /// An op without results if `ty` is empty.
    fn op(&mut self, name: &str, operands: &[&Named], attrs: &str, ty: &'static str) -> Named {
        let (names, types): (Vec<&str>, Vec<&str>) =
            operands.iter().map(|it| (&*it.0, it.1)).unzip();
        let (result, [names, types]) = (self.fresh(ty), [names.join(", "), types.join(", ")]);
        let start = if ty.is_empty() { String::new() } else { format!("{} = ", result.0) };
        self.line(&format!("{start}\"tf.{name}\"({names}) {{{attrs}}} : ({types}) -> ({ty})"));
        result
    }

    fn count(&mut self, count: usize) -> Named {
        self.op("Const", &[], &format!("value = dense<{count}> : !i32"), "!i32")
    }

    /// One that keeps the values small.
    fn arithmetic(&mut self, pool: &[Named], attrs: &str, ty: &'static str) -> Named {
        let (a, b) = (self.pick(pool), self.pick(pool));
        let name = ["AddV2", "Sub"][self.random.below(2)];
        let sum = self.op(name, &[&a, &b], attrs, ty);
        self.op("Sin", &[&sum], attrs, ty)
    }

    fn variable(&mut self, name: &str, first: &Named) -> Named {
        let handle = self.op("VarHandleOp", &[], &format!("shared_name = \"{name}\""), "!var");
        self.op("AssignVariableOp", &[&handle, first], "", "");
        handle
    }

    /// Some ops of a cluster. Gives one of their values. `log` is a variable of the host.
    fn region(
        &mut self,
        mut pool: Vec<Named>,
        log: &Named,
        depth: usize,
        is_on_host: bool,
    ) -> Named {
        const MARK: &str = "_xla_outside_compilation = \"host\"";
        for _ in 0..1 + self.random.below(4) {
            let is_marked = !is_on_host && self.random.below(3) == 0;
            let (attrs, within) = (if is_marked { MARK } else { "" }, is_on_host || is_marked);
            let value = match self.random.below(if depth == 0 { 4 } else { 7 }) {
                0 => {
                    let attrs = if is_on_host { "" } else { MARK };
                    let old = self.op("ReadVariableOp", &[log], attrs, "!2");
                    let picked = self.pick(&pool);
                    let new = self.arithmetic(&[old.clone(), picked], attrs, "!2");
                    self.op("AssignAddVariableOp", &[log, &new], attrs, "");
                    old
                }
                1 => self.arithmetic(&pool, attrs, "!open"),
                2 | 3 => self.arithmetic(&pool, attrs, "!2"),
                4 | 5 => {
                    let (index, one, result) =
                        (self.random.below(3), self.count(1), self.fresh("!2"));
                    let index = self.count(index);
                    let (name, (key, ty)) = match self.random.below(2) {
                        0 => ("CaseRegion", index),
                        _ => ("IfRegion", self.op("Less", &[&index, &one], "", "!i1")),
                    };
                    self.line(&format!("{} = \"tf.{name}\"({key}) ({{", result.0));
                    for end in ["}, {", &format!("}}) {{{attrs}}} : ({ty}) -> !2")] {
                        let given = self.region(pool.clone(), log, depth - 1, within);
                        self.op("Yield", &[&given], "", "");
                        self.line(end);
                    }
                    result
                }
                _ => {
                    let (turns, zero, first) =
                        (self.random.below(3), self.count(0), self.pick(&pool));
                    let (first, result) =
                        (self.op("Identity", &[&first], "", "!2"), self.fresh("!2"));
                    self.line(&format!(
                        "{0}_n, {0} = \"tf.WhileRegion\"({1}, {2}) ({{",
                        result.0, zero.0, first.0
                    ));
                    for is_condition in [true, false] {
                        let (at, carried) = (self.fresh("!i32"), self.fresh("!2"));
                        self.line(&format!("^bb0({}: !i32, {}: !2):", at.0, carried.0));
                        let next =
                            self.region([&pool[..], &[carried]].concat(), log, depth - 1, within);
                        let own = if !within && self.random.below(3) == 0 { MARK } else { "" };
                        if is_condition {
                            let turns = self.count(turns);
                            let goes_on = self.op("Less", &[&at, &turns], own, "!i1");
                            self.op("Yield", &[&goes_on], "", "");
                            self.line("}, {");
                        } else {
                            let one = self.count(1);
                            let at = self.op("AddV2", &[&at, &one], own, "!i32");
                            self.op("Yield", &[&at, &next], "", "");
                        }
                    }
                    self.line(&format!("}}) {{{attrs}}} : (!i32, !2) -> (!i32, !2)"));
                    result
                }
            };
            // The latest values are picked most often.
            pool.extend([value.clone(), value]);
        }
        pool.retain(|it| it.1 == "!2");
        pool.pop().unwrap()
    }

    fn cluster(&mut self) {
        self.line("func.func @main(%x: !2, %y: !2) -> (!2, !2, !2) {");
        let pool = vec![("%x".to_owned(), "!2"), ("%y".to_owned(), "!2")];
        let log = self.variable("log", &pool[0]);
        self.line("%0:2 = \"tf_device.cluster\"() ({");
        let a = self.region(pool.clone(), &log, 2, false);
        let b = self.region([&pool[..], std::slice::from_ref(&a)].concat(), &log, 1, false);
        self.line(&format!("tf_device.return {}, {} : !2, !2\n}}) : () -> (!2, !2)", a.0, b.0));
        let logged = self.op("ReadVariableOp", &[&log], "", "!2");
        self.line(&format!("return %0#0, %0#1, {} : !2, !2, !2\n}}", logged.0));
    }

    /// Its lookups do not read what its updates write, so that even a pipeline changes no result.
    fn training_loop(&mut self) {
        const TYPES: &str = "!i32, !2, !2, !2, !var, !var";
        const ARGUMENTS: &str = "%i: !i32, %a: !2, %b: !2, %c: !2, %dense: !var, %table: !var";
        const GROUP: &str = "_replication_info = \"tpu\"";
        let named = |name: &str, ty| (name.to_owned(), ty);
        self.line("func.func @main(%x: !2, %y: !2, %z: !2) -> (!i32, !2, !2, !2, !2, !2) {");
        let [dense, table] = ["dense", "table"].map(|it| self.variable(it, &named("%x", "!2")));
        let zero = self.count(0).0;
        self.line(&format!(
            "%0:6 = \"tf.While\"({zero}, %x, %y, %z, {}, {}) {{cond = @cond, body = @step}} : ({TYPES}) -> ({TYPES})",
            dense.0, table.0
        ));
        let [dense, table] = [dense, table].map(|it| self.op("ReadVariableOp", &[&it], "", "!2").0);
        self.line(&format!(
            "return %0#0, %0#1, %0#2, %0#3, {dense}, {table} : !i32, !2, !2, !2, !2, !2\n}}"
        ));

        self.line(&format!("func.func private @cond({ARGUMENTS}) -> !i1 {{"));
        let steps = self.random.below(6);
        let steps = self.count(steps);
        let goes_on = self.op("Less", &[&named("%i", "!i32"), &steps], "", "!i1");
        self.line(&format!("return {} : !i1\n}}", goes_on.0));

        self.line(&format!("func.func private @step({ARGUMENTS}) -> ({TYPES}) {{"));
        self.op("TPUReplicateMetadata", &[], &format!("{GROUP}, num_replicas = 2"), "");
        self.op(
            "TPUCompilationResult",
            &[],
            "_tpu_compilation_status = \"tpu\"",
            "tensor<!tf_type.string>",
        );
        let [dense, table] = ["%dense", "%table"].map(|it| {
            self.op("TPUReplicatedInput", &[&named(it, "!var")], "is_packed = true", "!var")
        });
        let (mut of_host, mut of_tpu) =
            (["%a", "%b", "%c"].map(|it| named(it, "!2")).to_vec(), Vec::new());
        for (mark, read, written) in [
            ("forward", &dense, None),
            ("", &table, Some(&dense)),
            ("backward", &dense, Some(&table)),
        ] {
            let attrs = match mark {
                "" => GROUP.to_owned(),
                _ => format!("{GROUP}, _embedding_pipelining = \"{mark}\""),
            };
            let fed = self.arithmetic(&of_host, "", "!2");
            of_tpu.push(self.op("TPUReplicatedInput", &[&fed, &fed], "", "!2"));
            of_tpu.push(self.op("ReadVariableOp", &[read], GROUP, "!2"));
            for _ in 0..2 {
                of_tpu.push(self.arithmetic(&of_tpu, &attrs, "!2"));
            }
            let (last, output) = (&of_tpu[of_tpu.len() - 1], self.fresh("!2"));
            written
                .into_iter()
                .for_each(|it| _ = self.op("AssignAddVariableOp", &[it, last], &attrs, ""));
            self.line(&format!(
                "{0}_0, {0} = \"tf.TPUReplicatedOutput\"({1}) : (!2) -> (!2, !2)",
                output.0, last.0
            ));
            of_host.extend([fed, output]);
        }
        let one = self.count(1);
        let next = self.op("AddV2", &[&named("%i", "!i32"), &one], "", "!i32").0;
        let [a, b, c] = [(); 3].map(|()| self.pick(&of_host).0);
        self.line(&format!("return {next}, {a}, {b}, {c}, %dense, %table : {TYPES}\n}}"));
    }
}

/// `rule` must fire in at least this share of the programs, in percent. The pass may refuse the others.
fn check_programs(pass: &str, rule: &str, share: u64, write: fn(&mut Writer)) {
    let (count, first, mut fired) = (15 * setting("FUZZ_MUTANTS", 2), setting("FUZZ_SEED", 0), 0);
    for seed in first + 1..=first + count {
        let mut writer = Writer { random: Random::new(seed), text: String::new(), values: 0 };
        write(&mut writer);
        let case = Case {
            passes: reknit_opt::parse_pipeline(pass).ok(),
            runners: Runners::Evaluator,
            ..Case::new(format!("seed {seed}"), PRELUDE, &format!("{}}}\n", writer.text))
        };
        let remarks = check::check_if_built(&case)
            .unwrap_or_else(|it| panic!("seed {seed}: {it}\n{}", case.text));
        fired += u64::from(remarks.iter().flatten().any(|it| it.rule == rule));
    }
    assert!(fired * 100 >= count * share, "`{rule}` fires in only {fired} of {count} programs");
}

pub(crate) fn outside_compilation_keeps_the_results() {
    check_programs(
        "tf-extract-outside-compilation",
        "extract-outside-compilation",
        80,
        Writer::cluster,
    );
}

pub(crate) fn sequencing_keeps_the_results() {
    check_programs("tf-embedding-sequencing", "sequence-embeddings", 100, Writer::training_loop);
}

pub(crate) fn pipelining_keeps_the_results() {
    check_programs("tf-embedding-pipelining", "pipeline-embeddings", 60, Writer::training_loop);
}
