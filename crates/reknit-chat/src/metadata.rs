//! The two protocol buffers of the container, with only the fields that reknit fills.

use prost::Message;

use crate::{Cache, Chat, Sampling};

pub(crate) fn of_chat(chat: &Chat) -> impl Message {
    const BY_TOP_P: i32 = 2;
    let token = |&id: &i32| Token { ids: Some(Ids { ids: vec![id] }) };
    let sampler = |&Sampling { top_k, top_p, temperature }: &Sampling| Sampler {
        kind: BY_TOP_P,
        top_k,
        top_p,
        temperature,
    };
    ChatMessage {
        start_token: chat.start_token.as_ref().map(token),
        stop_tokens: chat.stop_tokens.iter().map(token).collect(),
        sampler: chat.sampling.as_ref().map(sampler),
        context: chat.context,
        family: Some(Family { generic: Some(()) }),
        template: chat.template.clone(),
    }
}

pub(crate) fn of_caches(chat: &Chat) -> impl Message {
    let state = |Cache { name, holds_keys, axis }: &Cache| State {
        prefill_input: name.clone(),
        prefill_output: name.clone(),
        decode_input: name.clone(),
        decode_output: name.clone(),
        kind: if *holds_keys { 1 } else { 2 },
        axis: *axis,
        length: chat.context,
    };
    Executor {
        states: Some(States {
            context: chat.context,
            states: chat.caches.iter().map(state).collect(),
        }),
    }
}

#[derive(Message)]
struct ChatMessage {
    #[prost(message, optional, tag = "1")]
    start_token: Option<Token>,
    #[prost(message, repeated, tag = "2")]
    stop_tokens: Vec<Token>,
    #[prost(message, optional, tag = "4")]
    sampler: Option<Sampler>,
    #[prost(int32, tag = "5")]
    context: i32,
    #[prost(message, optional, tag = "6")]
    family: Option<Family>,
    #[prost(string, tag = "7")]
    template: String,
}

#[derive(Message)]
struct Token {
    #[prost(message, optional, tag = "1")]
    ids: Option<Ids>,
}

#[derive(Message)]
struct Ids {
    #[prost(int32, repeated, tag = "1")]
    ids: Vec<i32>,
}

#[derive(Message)]
struct Sampler {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(int32, tag = "2")]
    top_k: i32,
    #[prost(float, tag = "3")]
    top_p: f32,
    #[prost(float, tag = "4")]
    temperature: f32,
}

/// The runtime has code of its own for some families, which no model of ours needs.
#[derive(Message)]
struct Family {
    #[prost(message, optional, tag = "1")]
    generic: Option<()>,
}

#[derive(Message)]
struct Executor {
    #[prost(message, optional, tag = "1")]
    states: Option<States>,
}

#[derive(Message)]
struct States {
    #[prost(int32, tag = "1")]
    context: i32,
    #[prost(message, repeated, tag = "2")]
    states: Vec<State>,
}

#[derive(Message)]
struct State {
    #[prost(string, tag = "1")]
    prefill_input: String,
    #[prost(string, tag = "2")]
    prefill_output: String,
    #[prost(string, tag = "3")]
    decode_input: String,
    #[prost(string, tag = "4")]
    decode_output: String,
    /// 1 for keys and 2 for values, of all positions.
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(int32, tag = "7")]
    axis: i32,
    #[prost(int32, tag = "9")]
    length: i32,
}
