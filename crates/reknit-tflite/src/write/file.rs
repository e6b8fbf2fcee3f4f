//! The layout of a file: a small flatbuffer, and after it the weights, which are never copied.

use flatbuffers::FlatBufferBuilder;
use reknit_tensor::Bytes;

use super::{
    LeastRuntime,
    fields::{Table, slot},
    piece::{Content, Piece},
};
use crate::{schema::buffer, trailer::Trailer};

/// Kernels load weights with aligned vector instructions.
const ALIGNMENT: u64 = 16;
const MAX_ROOM: u64 = 64 << 10;

/// A model that is ready to be written.
#[derive(Debug)]
pub struct File {
    flatbuffer: Bytes,
    /// Each buffer, after the offset of its first byte.
    buffers: Vec<(u64, Content)>,
    /// The padding and the length that come before each buffer, one after the other.
    prefixes: Bytes,
    /// What follows the buffers.
    trailer: Bytes,
    /// The number of operators in all subgraphs.
    pub ops: usize,
    pub least_runtime: Option<LeastRuntime>,
}

/// The `Buffer` tables, whose places in the file are filled in once the flatbuffer's size is known.
pub(super) struct Buffers {
    contents: Vec<Content>,
    /// Where each table's pointer to its data is, counted from the end of the flatbuffer.
    pointers: Vec<usize>,
    /// A flatbuffer's own offsets end at 2 GiB. Past that, `offset` and `size` replace `data`,
    /// which older runtimes and LiteRT Micro need.
    is_large: bool,
}

impl Buffers {
    /// Adds a table for each of `contents`, after the empty one that every model starts with.
    pub(super) fn build(
        builder: &mut FlatBufferBuilder<'_>,
        contents: Vec<Content>,
    ) -> (Buffers, Vec<Table>) {
        const TABLE_AND_PADDING: u64 = 64;
        let data: u64 = contents.iter().map(|content| content.size() + TABLE_AND_PADDING).sum();
        let is_large = builder.unfinished_data().len() as u64 + data + (1 << 20) > i32::MAX as u64;
        let empty = builder.start_table();
        let (mut tables, mut pointers) = (vec![builder.end_table(empty)], Vec::new());
        for content in &contents {
            let table = builder.start_table();
            if is_large {
                builder.push_slot_always(slot(buffer::SIZE), content.size());
                builder.push_slot_always(slot(buffer::OFFSET), 0u64);
            } else {
                builder.push_slot_always(slot(buffer::DATA), 0u32);
            }
            pointers.push(builder.unfinished_data().len());
            tables.push(builder.end_table(table));
        }
        (Buffers { contents, pointers, is_large }, tables)
    }

    pub(super) fn finish(
        self,
        graph: &[u8],
        trailer: Option<&Trailer>,
        ops: usize,
        least_runtime: Option<LeastRuntime>,
    ) -> File {
        // With a little room after the graph, an edit to it seldom moves the weights in the file.
        let data: u64 = self.contents.iter().map(Content::size).sum();
        let room = (data >> 11).next_power_of_two().min(MAX_ROOM) as usize;
        let length = graph.len();
        let mut flatbuffer = Vec::with_capacity(length.next_multiple_of(room));
        flatbuffer.extend_from_slice(graph);
        flatbuffer.resize(length.next_multiple_of(room), 0);
        let (mut end, mut buffers) =
            (flatbuffer.len() as u64, Vec::with_capacity(self.contents.len()));
        let mut prefixes = Vec::new();
        for (content, from_end) in self.contents.into_iter().zip(self.pointers) {
            // A vector's length comes just before its data.
            let start = (end + 4).next_multiple_of(ALIGNMENT);
            let at = length - from_end;
            match self.is_large {
                true => flatbuffer[at..at + 8].copy_from_slice(&start.to_le_bytes()),
                false => flatbuffer[at..at + 4]
                    .copy_from_slice(&((start - 4) as u32 - at as u32).to_le_bytes()),
            }
            prefixes.resize(prefixes.len() + (start - 4 - end) as usize, 0);
            prefixes.extend((content.size() as u32).to_le_bytes());
            end = start + content.size();
            buffers.push((start, content));
        }
        File {
            flatbuffer: flatbuffer.into(),
            buffers,
            prefixes: prefixes.into(),
            trailer: trailer.map(|it| it.moved_to(end)).unwrap_or_default().into(),
            ops,
            least_runtime,
        }
    }
}

impl File {
    pub fn size(&self) -> u64 {
        let last = self.buffers.last().map(|(start, content)| start + content.size());
        last.unwrap_or(self.flatbuffer.len() as u64) + self.trailer.len() as u64
    }

    /// The bytes, in order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let (mut end, mut prefixes) = (self.flatbuffer.len() as u64, self.prefixes.clone());
        let buffers = self.buffers.iter().flat_map(move |(start, content)| {
            let prefix = prefixes.split_to((start - end) as usize);
            end = start + content.size();
            [Piece::Ready(prefix), content.piece()]
        });
        let [head, tail] = [&self.flatbuffer, &self.trailer].map(|it| Piece::Ready(it.clone()));
        [head].into_iter().chain(buffers).chain([tail])
    }
}
