"""A model as a framework gives it up: MLIR whose entry takes the weights as arguments.

Writing it turns those into constants, with their values or with only their names.
"""

import binascii
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from reknit._errors import ExportError

_ENTRY = re.compile(r"^ *func\.func (?:public )?@[^(\n]+\(", re.MULTILINE)
_MODULE = re.compile(r'^module(?: @(?:"[^"]*"|\S+))?(?= (attributes )?\{)', re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|[][(){}<>,]')
_ARGUMENT = re.compile(r"\s*(%\w+): (tensor<((?:\d+x)*)(\w+)>)")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Constant:
    """The little-endian bytes of an argument, and its name if checkpoints hold it."""

    data: memoryview
    name: str | None = None


def bytes_of(array: Any) -> memoryview:
    """Of a NumPy array in any layout, and of any type."""
    return memoryview(array.ravel().view("uint8"))


@dataclass(frozen=True)
class Graph:
    text: str
    constants: Mapping[int, Constant] = field(default_factory=dict)
    """By their positions among the entry's arguments."""
    other_names: Sequence[str] = ()
    """Further names that a checkpoint of the model holds, beside those of the constants."""

    def write(self, file: BinaryIO, *, with_weights: bool) -> None:
        if not self.constants:
            file.write(self.text.encode())
            return
        entry = _Entry(self)
        header = entry.header
        if not with_weights:
            names = {it.name for it in self.constants.values() if it.name}.union(self.other_names)
            used = {it.constant.name for it in entry.bound}
            header = _with_unused_weights(header, sorted(it for it in names if it not in used))
        file.write(header.encode())
        for it in entry.bound:
            file.write(f"    {it.value} = arith.constant ".encode())
            name = it.constant.name
            if name and not with_weights:
                file.write(f"dense_resource<{_quoted(name)}>".encode())
            else:
                file.writelines(_values(it))
            location = _quoted(name) if name else "unknown"
            file.write(f" : {it.type} loc({location})\n".encode())
        file.write(entry.rest.encode())

    def write_checkpoint(self, file: BinaryIO) -> None:
        """Writes the weights in the safetensors format."""
        weights = {it.constant.name: it for it in _Entry(self).bound if it.constant.name}
        header, end = {}, 0
        for name, it in weights.items():
            start, end = end, end + it.constant.data.nbytes
            header[name] = {
                "dtype": "BOOL" if it.element == "i1" else it.element.replace("ui", "u").upper(),
                "shape": it.shape,
                "data_offsets": [start, end],
            }
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(it.constant.data for it in weights.values())


@dataclass(frozen=True)
class _Bound:
    value: str
    type: str
    shape: list[int]
    element: str
    constant: Constant


class _Entry:
    """The text up to the entry's first op, without the constant arguments; and the rest."""

    def __init__(self, graph: Graph) -> None:
        text = graph.text
        found = _ENTRY.search(text)
        if not found:
            raise ExportError("the framework wrote no public function")
        arguments, end = _arguments(text, found.end())
        body = text.index("\n", end) + 1
        inputs = ",".join(it for at, it in enumerate(arguments) if at not in graph.constants)
        self.header = text[: found.end()] + inputs.lstrip() + text[end:body]
        self.rest = text[body:]
        used = set(re.findall(r"%\w+", self.rest.split("\n  }", 1)[0]))
        bound = (_bound(arguments[at], constant) for at, constant in graph.constants.items())
        self.bound = [it for it in bound if it.value in used]


def _with_unused_weights(header: str, names: Sequence[str]) -> str:
    """Notes on the module what a checkpoint may hold beyond the weights that the graph names."""
    found = _MODULE.search(header)
    if not found:
        raise ExportError("the framework wrote no module")
    before, after = header[: found.end()], header[found.end() :]
    note = f"reknit.unused_weights = [{', '.join(map(_quoted, names))}]"
    if found[1]:
        return before + after.replace("{", f"{{{note}, ", 1)
    return f"{before} attributes {{{note}}}{after}"


def _arguments(text: str, start: int) -> tuple[list[str], int]:
    """Splits the list that begins at `start`, and finds its closing parenthesis."""
    arguments, depth = [], 0
    for token in _TOKEN.finditer(text, start):
        if depth == 0 and token[0] in (",", ")"):
            arguments.append(text[start : token.start()])
            start = token.end()
        depth += (token[0] in ("(", "[", "{", "<")) - (token[0] in (")", "]", "}", ">"))
        if depth < 0:
            break
    return arguments, start - 1


def _bound(argument: str, constant: Constant) -> _Bound:
    found = _ARGUMENT.match(argument)
    if not found:
        raise ExportError(f"a weight must be a tensor of real numbers, unlike `{argument.strip()}`")
    shape = [int(size) for size in found[3].split("x")[:-1]]
    return _Bound(found[1], found[2], shape, found[4], constant)


def _values(bound: _Bound) -> Iterator[bytes]:
    data, count = bound.constant.data, math.prod(bound.shape)
    # Versions of MLIR differ in how they pack booleans.
    if bound.element == "i1" and count:
        yield f"dense<{json.dumps(data.cast('?', bound.shape).tolist())}>".encode()
        return
    size = data.nbytes // max(count, 1)
    if data[size:] == data[:-size]:
        data = data[:size]
    yield b'dense<"0x'
    yield from (binascii.hexlify(data[at : at + _CHUNK]) for at in range(0, data.nbytes, _CHUNK))
    yield b'">'


def _quoted(name: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda it: f"\\{ord(it[0]):02X}", name) + '"'
