"""Texts as calibration samples."""

from collections.abc import Iterable
from typing import Any

import torch

from reknit._errors import ConversionError
from reknit._llm.pretrained import Pretrained

_LENGTH = 256
_MAX_WINDOWS = 32
"""More tokens than so many windows hold take longer, and gain little."""

_STAND_IN_LENGTH = 128
_STAND_IN = """\
The ferry left at 6:40, and by noon Marta had counted 23 islands. "Why does the water change \
colour?" her son asked. She explained that light fades with depth, so red goes first and blue last.
Q: What is 17 * 3 + 9? A: It's 60.
def mean(xs): return sum(xs) / len(xs)
Prices rose by 2.5% in March, the bank said; however, wages did not follow. \
Le train est en retard, mais nous arriverons demain."""
"""A little of several kinds of text. The great channels of a model are much the same on any."""


def windows(texts: Iterable[str], pretrained: Pretrained, context: int) -> list[Any]:
    """Equal runs of tokens from all over the texts. Each starts as the model's inputs do."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not all(isinstance(it, str) for it in texts):
        raise TypeError("`calibration` must hold texts")
    tokenizer = pretrained.checked_tokenizer("`calibration`")
    start = [it for it in tokenizer("a").input_ids[:1] if it == tokenizer.bos_token_id]
    tokens = tokenizer("\n\n".join(texts), add_special_tokens=False, verbose=False).input_ids
    if len(tokens) < 2:
        raise ConversionError("the calibration texts are empty")
    length = min(min(_LENGTH, context) - len(start), len(tokens))
    count = min(len(tokens) // length, _MAX_WINDOWS)
    firsts = (at * len(tokens) // count for at in range(count))
    return [torch.tensor([start + tokens[it : it + length]], dtype=torch.int32) for it in firsts]


def stand_in(pretrained: Pretrained, context: int) -> Any:
    """The one window that is used without texts. Tokens of no meaning tell half as much."""
    length, size = min(_STAND_IN_LENGTH, context), pretrained.vocabulary
    tokens = [at * size // length for at in range(length)]
    if (pretrained.folder / "tokenizer.json").exists():
        tokens = pretrained.tokenizer(_STAND_IN, verbose=False).input_ids[:length]
    return torch.tensor([tokens], dtype=torch.int32) % size
