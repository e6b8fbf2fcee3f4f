use super::prelude::*;

lowerings! {}

/// Lowers an op that takes or gives complex numbers.
pub(super) fn lower<'a>(_: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    Err(blocked!("reknit has no conversion for this op on complex numbers"))
}
