"""From a decoder of Hugging Face's `transformers` to a file that LiteRT-LM chats with."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from reknit import _process, _samples, _watcher
from reknit._convert import Conversion, concluded, without_collections
from reknit._files import StrPath
from reknit._link import write_archive
from reknit._models import failures_of, names_in

_MODES = (None, "float16", "weights", "dynamic", "int4")


def convert_llm(
    model: StrPath,
    path: StrPath,
    *,
    quantize: Literal["float16", "weights", "dynamic", "int4"] | None = None,
    context: int = 1024,
    prefill: int | Sequence[int] | None = None,
    calibration: Iterable[str] | None = None,
    recipe: StrPath | None = None,
    target: Literal["cpu", "gpu"] | None = None,
    disable_rules: Iterable[str] = (),
) -> Conversion:
    """Writes a language model, given by its name on Hugging Face or by its folder.

    A `path` that ends in `.litertlm` gets the tokenizer and the chat template too. The model holds
    `context` tokens, and reads a prompt in pieces of the lengths in `prefill`. `calibration` has
    texts, by which the weights are rounded. The other options are those of `convert`.

    Raises:
        ExportError: The model cannot be found, or is of a kind that does not convert.
        ConversionError: The compiler refuses the model, its checkpoint or an option.
    """
    lengths = _lengths(prefill, context)
    if quantize not in _MODES:
        raise ValueError(f"`quantize` must be one of {_MODES} for a language model")
    if calibration is not None and not (quantize or recipe):
        raise ValueError("`calibration` is for a model that is quantized: give `quantize` too")
    flags: list[tuple[str, Any]] = [("quantize", quantize), ("recipe", recipe), ("target", target)]
    flags += [("disable-rule", name) for name in names_in(disable_rules)]
    with (
        _watcher.reported_call(path) as call,
        _process.scratch_folder() as scratch,
        without_collections(),
    ):
        with call.stage("tracing"), failures_of("transformers"):
            from reknit._llm import chat, texts
            from reknit._llm.decoder import Decoder
            from reknit._llm.pretrained import Pretrained

            pretrained = Pretrained(model)
            decoder = Decoder(pretrained, context)
            signatures = [*map(decoder.prefill, lengths), decoder.decode()]
            if calibration is not None:
                windows = texts.windows(calibration, pretrained, context)
                signatures.append(decoder.probe(windows))
            elif quantize in ("dynamic", "int4") or recipe:
                window = texts.stand_in(pretrained, context)
                signatures.append(decoder.probe([window], is_stand_in=True))
            if Path(path).suffix.lower() == ".litertlm":
                (scratch / "chat.json").write_text(json.dumps(chat.of(pretrained, decoder)))
                flags.append(("chat", scratch / "chat.json"))
        with call.stage("handing over"):
            write_archive(signatures, scratch / "model.pt2")
            flags.append(("calibration", _samples.of_entries(signatures, scratch)))
        with call.stage("compiling"):
            flags.append(("weights", pretrained.folder))
            built = _process.Compiler(path).build(scratch / "model.pt2", flags)
        call.diagnostics = built.diagnostics
    return concluded(built, path)


def _lengths(prefill: int | Sequence[int] | None, context: int) -> list[int]:
    if not isinstance(context, int) or context < 2:
        raise ValueError(f"`context` must be a number of tokens, not {context!r}")
    if prefill is None:
        prefill = min(128, context // 2)
    lengths = list(dict.fromkeys(prefill)) if isinstance(prefill, Iterable) else [prefill]
    if not lengths or not all(isinstance(it, int) and 0 < it < context for it in lengths):
        raise ValueError(f"`prefill` needs lengths from 1 to below the context of {context}")
    return lengths
