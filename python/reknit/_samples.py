"""Calibration samples that are given as tensors, and go to the compiler as one file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from reknit import _arrays
from reknit._errors import ConversionError
from reknit._models import Signature
from reknit._signature import listed


def of_entries(signatures: Sequence[Signature], scratch: Path) -> Path | None:
    """Saves the samples of the entries, if any has some."""
    arrays: dict[str, Any] = {}
    for signature in signatures:
        if signature.entry.calibration is None:
            continue
        names = signature.names("input")
        rows = [signature.traced.inputs.of_sample(it) for it in signature.entry.calibration]
        if any(len(row) != len(names) for row in rows):
            raise ConversionError(f"each calibration sample must hold {listed(names)}")
        rows = [signature.as_in_file("input", row) for row in rows]
        keys = [f"{signature.key}/{name}" for name in names]
        arrays |= dict(zip(keys, _columns(rows), strict=True))
    return _saved(arrays, scratch) if arrays else None


def of_file(samples: Iterable[Any], scratch: Path) -> Path:
    """Saves samples for a model in a file. Each holds the inputs in their order."""
    columns = _columns([_leaves(it) for it in samples])
    return _saved({f"input_{at}": it for at, it in enumerate(columns)}, scratch)


def _saved(arrays: Mapping[str, Any], scratch: Path) -> Path:
    _arrays.save(scratch / "samples.safetensors", arrays)
    return scratch / "samples.safetensors"


def _leaves(tree: Any) -> list[Any]:
    if isinstance(tree, Mapping):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for it in tree for leaf in _leaves(it)]
    return [tree]


def _columns(rows: Sequence[Sequence[Any]]) -> list[Any]:
    if not rows:
        raise ConversionError("there are no calibration samples")
    if len({tuple(tuple(_arrays.on_host(it).shape) for it in row) for row in rows}) > 1:
        raise ConversionError("the calibration samples differ in their shapes")
    return [_arrays.stacked(column) for column in zip(*rows, strict=True)]
