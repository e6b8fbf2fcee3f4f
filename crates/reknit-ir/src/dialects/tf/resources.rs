//! Variables. A handle names one, and the ops on it run in their order.

use smol_str::SmolStr;

use crate::table::ops;

ops! {
    /// The handle of a variable.
    VarHandleOp = "tf.VarHandleOp"() { container: Option<SmolStr>, shared_name: Option<SmolStr> } .has_effects();
    /// The handle of a new variable, which has no name.
    MlirLocalVarOp = "tf.MlirLocalVarOp"() .has_effects();
    /// The value that a variable has now.
    ReadVariableOp = "tf.ReadVariableOp"(resource) .has_effects();
    /// Some rows of the value that a variable has now.
    ResourceGather = "tf.ResourceGather"(resource, indices) { batch_dims: i64 = 0, validate_indices: bool = true }
        .has_effects();
    /// Gives a variable a new value.
    AssignVariableOp = "tf.AssignVariableOp"(resource, value) { validate_shape: bool = false } .has_effects().results(0);
    /// Adds to a variable.
    AssignAddVariableOp = "tf.AssignAddVariableOp"(resource, value) .has_effects().results(0);
    /// Subtracts from a variable.
    AssignSubVariableOp = "tf.AssignSubVariableOp"(resource, value) .has_effects().results(0);
}
