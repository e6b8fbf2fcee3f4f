//! Control flow, state, and the ops whose meaning lies outside LiteRT.

use super::*;

ops! {
    /// Runs one of two regions.
    If = "tfl.if"(cond) .any_results().regions(2).builtin(118, 92).subgraphs(&[0, 1]).takes(&[(BOOL, 1)])
        .typed("i1 ->").verify(checks::branches);
    /// Runs its second region on the values for as long as its first one gives true.
    While = "tfl.while"(*input) { is_stateless: bool = false } .has_effects().any_results().regions(2).builtin(119, 93)
        .subgraphs(&[0, 1]).takes(ALL)
        .verify(checks::while_loop);
    /// Ends a region.
    Yield = "tfl.yield"(*values) .terminator();
    /// Runs a function before the first inference.
    CallOnce = "tfl.call_once"() { session_init_function: SmolStr } .has_effects().results(0).builtin(129, 103)
        .takes(ALL);
    /// Runs any one of its regions, which compute the same.
    PolyCall = "tfl.poly_call"(*input) .has_effects().any_results().any_regions();
    /// Runs the op in its region after those whose tokens it takes, and gives a token last.
    ControlNode = "tfl.control_node"(*control_inputs) .has_effects().any_results().regions(1);

    /// The handle of a variable.
    VarHandle = "tfl.var_handle"() { container: Option<SmolStr> => 0, shared_name: Option<SmolStr> => 1 }
        .has_effects().builtin(142, 111).takes(HANDLE).typed("-> resource");
    /// The value that a variable has now.
    ReadVariable = "tfl.read_variable"(resource_id) .has_effects().builtin(143, 112).takes(HANDLE)
        .typed("resource -> f32 f64 i1 ui8 i8 qi8 qui8 i32 i64 qi16 complex32 complex64");
    /// Gives a variable a new value.
    AssignVariable = "tfl.assign_variable"(resource_id, value) .has_effects().results(0).builtin(144, 113).typed_by(1)
        .takes(&[(ANY.and(F64).and(COMPLEX), 1)])
        .typed("resource, f32 f64 i1 ui8 i8 qi8 qui8 i32 i64 qi16 complex32 complex64 ->");
    /// The handle of a hash table.
    Hashtable = "tfl.hashtable"() { table_id: i32 => 0, key_dtype: Type => 1, value_dtype: Type => 2 }
        .has_effects().builtin(136, 107).takes(HANDLE).typed("-> resource");
    /// Looks keys up in a hash table.
    HashtableFind = "tfl.hashtable_find"(hash_table, keys, default_value) .has_effects().builtin(137, 108)
        .typed_by(1).takes(KEYS).shapes(infer::like::<1>)
        .typed("resource, i32 string i64, T -> T; f32 i32 string i64");
    /// Fills a hash table.
    HashtableImport = "tfl.hashtable_import"(hash_table, keys, values) .has_effects().results(0).builtin(138, 109)
        .typed_by(1).takes(KEYS)
        .typed("resource, i32 string i64, f32 i32 string i64 ->");
    /// The number of a hash table's entries.
    HashtableSize = "tfl.hashtable_size"(hash_table) .has_effects().builtin(139, 110).takes(HANDLE)
        .typed("resource -> i64");

    /// An op whose kernel the application registers.
    Custom = "tfl.custom"(*input) { custom_code: SmolStr, custom_option: Attr } .has_effects().any_results().builtin(32, 0)
        .takes(ALL);
    /// The TensorFlow op in its region, which is to become a custom op.
    CustomTf = "tfl.custom_tf"(*input) .any_results().regions(1);
    /// Compares a quantized tensor with the floats that it should stand for.
    NumericVerify = "tfl.NumericVerify"(input, reference) { tolerance: f32 = 0.1, log_if_failed: bool = false } .has_effects()
        .typed("qi8 qui8 qi16 f16 quint8, f32 -> f32");
}
