"""Texts as calibration samples."""

from collections.abc import Iterable
from typing import Any

import torch

from reknit._errors import ConversionError

_LENGTH = 256
_MAX_WINDOWS = 32
"""More tokens than so many windows hold take longer, and gain little."""


def windows(texts: Iterable[str], tokenizer: Any, context: int) -> list[Any]:
    """Equal runs of tokens from all over the texts. Each starts as the model's inputs do."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not all(isinstance(it, str) for it in texts):
        raise TypeError("`calibration` must hold texts")
    start = [it for it in tokenizer("a").input_ids[:1] if it == tokenizer.bos_token_id]
    tokens = tokenizer("\n\n".join(texts), add_special_tokens=False, verbose=False).input_ids
    if len(tokens) < 2:
        raise ConversionError("the calibration texts are empty")
    length = min(min(_LENGTH, context) - len(start), len(tokens))
    count = min(len(tokens) // length, _MAX_WINDOWS)
    firsts = (at * len(tokens) // count for at in range(count))
    return [torch.tensor([start + tokens[it : it + length]], dtype=torch.int32) for it in firsts]
