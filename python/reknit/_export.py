import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reknit import _arrays
from reknit._entry import Entry
from reknit._errors import ConversionError, ExportError
from reknit._files import StrPath, replacing
from reknit._link import is_torch, link, write_archive
from reknit._models import trace
from reknit._process import scratch_folder
from reknit._signature import Dynamic


def export(
    model: Any,
    example_inputs: Any = None,
    path: StrPath | None = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    params: Any = None,
    dynamic: Dynamic | None = None,
    channels_last: Sequence[str] = (),
    weights: bool | StrPath = True,
) -> None:
    """Writes a model for the commands of `reknit`, with the source line of each op.

    Args:
        model: A model, as for `Entry`, or a dictionary of entries. So are the options that an
            `Entry` has.
        path: The file, which is replaced all at once. It is MLIR text, unless it ends in `.pt2`
            and the model is PyTorch's.
        weights: True keeps the weights in the file. False leaves them out, for `--weights` to
            bind by the framework's own names. A path leaves them out, and saves them there as
            `.safetensors`.

    Raises:
        ExportError: The framework cannot trace the model, or is not installed.
    """
    if path is None:
        raise TypeError("a model needs a path to be written to")
    if not isinstance(weights, bool) and Path(weights).resolve() == Path(path).resolve():
        raise ExportError("the graph would overwrite the weights: give each a path of its own")
    signatures = trace(
        Entry(
            model,
            example_inputs,
            example_kwargs=example_kwargs,
            params=params,
            dynamic=dynamic,
            channels_last=channels_last,
        )
    )
    if Path(path).suffix == ".pt2":
        if weights is not True or not all(map(is_torch, signatures)):
            raise ExportError(
                "a .pt2 file holds a PyTorch model with its weights: name a .mlir file"
            )
        write_archive(signatures, path)
        return
    with scratch_folder() as scratch:
        text = scratch / "model.mlir"
        try:
            left_out = link(signatures, text, "none" if weights is True else "named", scratch)
        except ConversionError as error:
            raise ExportError(str(error)) from error
        if weights is not True and not left_out:
            raise ExportError(
                "the model has no named weights to leave out; a JAX function takes them as `params`"
            )
        if not isinstance(weights, bool):
            _arrays.save(weights, left_out)
        with text.open("rb") as source, replacing(path) as target:
            shutil.copyfileobj(source, target)
