use super::prelude::*;

lowerings! {}
