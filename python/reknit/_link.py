"""Writes traced entries as one MLIR text. The compiler's `link` does the work, by a plan."""

import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from reknit import _arrays, _process
from reknit._errors import ExportError
from reknit._files import StrPath
from reknit._models import Signature
from reknit._traced import Graph, State, Weight

LeftOut = Literal["none", "named", "large"]
"""Which weights stay out of the text: none, those that a checkpoint holds, or all large ones."""

# A list of up to so many integers is likely one of sizes or indices, which rules must see.
_MAX_LITERAL_INTS = 100


def _is_literal(array: Any) -> bool:
    """Whether rules gain by seeing the values of a NumPy array, which then take little text."""
    is_short_list = array.dtype.kind in "biu" and array.size <= _MAX_LITERAL_INTS
    return bool(is_short_list or array.size == 0 or (array == array.flat[0]).all())


class _Weights:
    """Gives each weight the name by which the plan calls it."""

    def __init__(self, left_out: LeftOut) -> None:
        self._left_out = left_out
        self._made_up: dict[int, str] = {}
        self.inline: dict[str, Any] = {}
        self.apart: dict[str, Weight] = {}

    def name(self, weight: Weight) -> str:
        if self._left_out == "named" and weight.name:
            if self.apart.setdefault(weight.name, weight).owner is not weight.owner:
                raise ExportError(
                    f"several weights are named `{weight.name}`, which no checkpoint can tell apart"
                )
            return weight.name
        name = self._made_up.setdefault(id(weight.owner), f"reknit.weight_{len(self._made_up)}")
        if self._left_out == "large" and not _is_literal(weight.value):
            self.apart[name] = weight
        else:
            self.inline[name] = weight.value
        return name

    def roles(self, values: Sequence[Weight | State | None], ports: list[Any]) -> list[Any]:
        def role(value: Weight | State | None) -> Any:
            if isinstance(value, State):
                return {"variable": self.name(value.first)}
            return {"weight": self.name(value)} if value else {"port": ports.pop(0)}

        return [role(value) for value in values]


def is_torch(signature: Signature) -> bool:
    return not isinstance(signature.traced.source, Graph)


def write_archive(signatures: Sequence[Signature], path: StrPath) -> None:
    import_module("reknit._torch_archive").write(signatures, path)


def link(
    signatures: Sequence[Signature], path: StrPath, left_out: LeftOut, scratch: Path
) -> dict[str, Any]:
    """Writes the text, and gives the values of the weights that it lacks."""
    weights, parts = _Weights(left_out), []
    if programs := [it for it in signatures if is_torch(it)]:
        write_archive(programs, scratch / "programs.pt2")
        parts.append({"file": str(scratch / "programs.pt2"), "entry": None})
    for at, signature in enumerate(signatures):
        if left_out == "named":
            for weight in signature.traced.weights:
                weights.name(weight)
        if not is_torch(signature):
            parts.append(_part(signature, weights, scratch / f"entry_{at}.mlir"))
    _arrays.save(scratch / "inline.safetensors", weights.inline)
    plan = {
        "parts": parts,
        "inline": str(scratch / "inline.safetensors"),
        "checkpoint": list(weights.apart),
        "output": str(path),
    }
    (scratch / "plan.json").write_text(json.dumps(plan))
    linked = _process.link(scratch / "plan.json").event
    return {name: weights.apart[name].value for name in linked["left_out"]}


def _part(signature: Signature, weights: _Weights, file: Path) -> dict[str, Any]:
    graph = signature.traced.source
    file.write_text(graph.text, encoding="utf-8")
    entry = {
        "key": signature.key,
        "arguments": weights.roles(graph.arguments, signature.ports("input")),
        "results": weights.roles(graph.results, signature.ports("output")),
    }
    return {"file": str(file), "entry": entry}
