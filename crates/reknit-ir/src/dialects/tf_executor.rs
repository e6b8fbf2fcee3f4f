//! A TensorFlow graph as it is imported: each op in an island, ordered by control tokens.

use crate::{
    Element, Traits, Type,
    forms::{self, tf_executor as form},
    table::ops,
};
use reknit_tensor::{Result, ensure};

ops! {
    /// Runs the islands in its region, and gives what is fetched there.
    Graph = "tf_executor.graph"() .has_effects().any_results().regions(1).form(form::GRAPH).verify(gives_values);
    /// Runs its region after the islands whose tokens it takes, and gives a token last.
    Island = "tf_executor.island"(*control_inputs) .has_effects().any_results().regions(1).form(form::ISLAND)
        .verify(gives_values);
    /// Ends a graph with its results, and the tokens of the islands that must have run.
    Fetch = "tf_executor.fetch"(*fetches) .terminator().form(forms::LIST);
    /// Ends an island.
    Yield = "tf_executor.yield"(*fetches) .terminator().form(forms::LIST).is(Traits::HOLDS_CONSTANTS);
    /// A token that waits for others.
    ControlTrigger = "tf_executor.ControlTrigger"(*control_inputs) .has_effects().form(form::TRIGGER);
}

/// The type of a control token.
pub const CONTROL: Type =
    Type::Scalar(Element::Opaque(smol_str::SmolStr::new_static("!tf_executor.control")));

fn gives_values(op: &crate::verify::Checked<'_>) -> Result<()> {
    let mut given = op.body.types(op.body.results(op.op.regions[0]));
    given.retain(|ty| *ty != CONTROL);
    given.extend((op.op.kind == Island::KIND).then_some(CONTROL));
    let results = op.body.types(&op.op.results);
    ensure!(
        given.len() == results.len() && op.body.arguments(op.op.regions[0]).is_empty(),
        "must have a result for each value that its region gives, and no arguments"
    );
    Ok(())
}
