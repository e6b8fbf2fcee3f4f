//! The `.litertlm` container: a header, and then sections that each start at a page.
//!
//! The model is the last section, so that it is written just as a `.tflite` file is.

mod header;
mod metadata;

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use prost::Message;
use serde::Deserialize;

use self::header::Section;

/// The runtime maps each section into memory by itself.
const PAGE: usize = 16 << 10;

/// All that LiteRT-LM needs beside the model. The Python package writes it as JSON.
#[derive(Debug, Deserialize)]
pub struct Chat {
    /// The text of Hugging Face's `tokenizer.json`.
    tokenizer: String,
    /// In Jinja, as the runtime applies it.
    template: String,
    /// The runtime puts it before the first prompt.
    start_token: Option<i32>,
    stop_tokens: Vec<i32>,
    sampling: Option<Sampling>,
    context: i32,
    caches: Vec<Cache>,
}

#[derive(Debug, Deserialize)]
struct Sampling {
    top_k: i32,
    top_p: f32,
    temperature: f32,
}

/// An input of each signature, which comes back as the output of the same name.
#[derive(Debug, Deserialize)]
struct Cache {
    name: String,
    holds_keys: bool,
    /// That of the positions.
    axis: i32,
}

impl Chat {
    /// All that comes before a model of so many bytes.
    pub fn head(&self, model_size: u64) -> Vec<u8> {
        let contents = [
            (Section::Chat, metadata::of_chat(self).encode_to_vec()),
            (Section::Caches, metadata::of_caches(self).encode_to_vec()),
            (Section::Tokenizer, compressed(self.tokenizer.as_bytes())),
        ];
        let (mut head, mut sections) = (vec![0; PAGE], Vec::new());
        for (section, content) in contents {
            sections.push((section, head.len() as u64..(head.len() + content.len()) as u64));
            head.extend(content);
            head.resize(head.len().next_multiple_of(PAGE), 0);
        }
        sections.push((Section::Model, head.len() as u64..head.len() as u64 + model_size));
        let header = header::listing(&sections);
        head[..header.len()].copy_from_slice(&header);
        head
    }
}

/// The length of `bytes`, and then they themselves through zlib.
fn compressed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder =
        ZlibEncoder::new((bytes.len() as u64).to_le_bytes().to_vec(), Compression::new(2));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any write")
}
