//! The start of the file: its mark, its version, and a flatbuffer that tells where each section lies.

use std::ops::Range;

use flatbuffers::{
    FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset, field_index_to_field_offset as field,
};

const MARK: &[u8] = b"LITERTLM";
/// Major, minor and patch, and a word of padding.
const VERSION: [u32; 4] = [1, 7, 0, 0];
/// The tag of a string in the union of a note's values.
const STRING: u8 = 9;

type Table = WIPOffset<TableFinishedWIPOffset>;

/// Each has the number of its type in the format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Model = 3,
    Chat = 5,
    Tokenizer = 6,
    Caches = 9,
}

pub(crate) fn listing(sections: &[(Section, Range<u64>)]) -> Vec<u8> {
    let builder = &mut FlatBufferBuilder::new();
    let sections =
        Vec::from_iter(sections.iter().map(|(kind, range)| section(builder, *kind, range)));
    let notes = [note(builder, "Converter", "reknit")];
    let lists = [&notes[..], &sections].map(|tables| {
        let tables = builder.create_vector(tables);
        holder(builder, &[tables])
    });
    let root = holder(builder, &lists);
    builder.finish_minimal(root);

    let start = [MARK, VERSION.map(u32::to_le_bytes).as_flattened()].concat();
    let end = start.len() + size_of::<u64>() + builder.finished_data().len();
    [&start[..], &(end as u64).to_le_bytes(), builder.finished_data()].concat()
}

fn section(builder: &mut FlatBufferBuilder<'_>, kind: Section, range: &Range<u64>) -> Table {
    let role =
        (kind == Section::Model).then(|| note(builder, "model_type", "tf_lite_prefill_decode"));
    let (notes, table) = (builder.create_vector(role.as_slice()), builder.start_table());
    builder.push_slot_always(field(0), notes);
    builder.push_slot_always(field(1), range.start);
    builder.push_slot_always(field(2), range.end);
    builder.push_slot_always(field(3), kind as u8);
    builder.end_table(table)
}

fn note(builder: &mut FlatBufferBuilder<'_>, key: &str, text: &str) -> Table {
    let [key, text] = [key, text].map(|it| builder.create_string(it));
    let (value, table) = (holder(builder, &[text]), builder.start_table());
    builder.push_slot_always(field(0), key);
    builder.push_slot_always(field(1), STRING);
    builder.push_slot_always(field(2), value);
    builder.end_table(table)
}

/// A table that only points to other things.
fn holder<T>(builder: &mut FlatBufferBuilder<'_>, fields: &[WIPOffset<T>]) -> Table {
    let table = builder.start_table();
    (0..).zip(fields).for_each(|(at, &it)| builder.push_slot_always(field(at), it));
    builder.end_table(table)
}
