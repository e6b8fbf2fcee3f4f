"""What LiteRT-LM needs beside the model, in the form that the compiler packs."""

from typing import Any

from reknit._llm.decoder import Decoder, axis_of
from reknit._llm.pretrained import Pretrained
from reknit._llm.template import for_runtime, start_token


def of(pretrained: Pretrained, decoder: Decoder) -> dict[str, Any]:
    tokenizer, generation = pretrained.checked_tokenizer("a .litertlm file"), pretrained.generation
    stops = generation.eos_token_id
    stops = [*(stops if isinstance(stops, list) else [stops]), tokenizer.eos_token_id]
    stops = sorted({it for it in stops if it is not None})
    sampling = {
        "top_k": generation.top_k or 50,
        "top_p": generation.top_p or 1.0,
        "temperature": generation.temperature or 1.0,
    }
    return {
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "template": for_runtime(tokenizer, stops),
        "start_token": start_token(tokenizer),
        "stop_tokens": stops,
        "sampling": sampling if generation.do_sample else None,
        "context": decoder.context,
        "caches": [
            {"name": it, "holds_keys": "_k_" in it, "axis": axis_of(it)} for it in decoder.caches
        ],
    }
