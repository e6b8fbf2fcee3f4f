use reknit_tensor::Dims;

use crate::{Attr, DYNAMIC, codec::codec};

/// `#tf_type.shape<2x?>`, or `#tf_type.shape<*>` if even the rank is not known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartialShape(pub Option<Dims>);

const OPENING: &str = "#tf_type.shape<";

codec!(
    PartialShape,
    "TensorFlow shape attribute",
    |attr| {
        let Attr::Opaque(text) = attr else { return None };
        let size = |it: &str| if it.trim() == "?" { Some(DYNAMIC) } else { it.trim().parse().ok() };
        Some(PartialShape(match text.strip_prefix(OPENING)?.strip_suffix('>')?.trim() {
            "*" => None,
            sizes => Some(sizes.split_terminator('x').map(size).collect::<Option<_>>()?),
        }))
    },
    |PartialShape(sizes)| {
        let size = |&it: &usize| if it == DYNAMIC { "?".to_owned() } else { it.to_string() };
        let sizes =
            sizes.map_or("*".to_owned(), |it| it.iter().map(size).collect::<Vec<_>>().join("x"));
        Attr::Opaque(format!("{OPENING}{sizes}>").into())
    },
);
