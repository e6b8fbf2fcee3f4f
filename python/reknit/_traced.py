"""A model as its framework gives it up. Each framework's module has a `trace` that makes one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reknit._signature import Inputs

LEAST_TRACED_SIZE = 2
"""PyTorch takes a size of 1 for a fixed one, so a dynamic size is traced as at least this."""


@dataclass(frozen=True, eq=False)
class Weight:
    owner: Any
    """The framework's own object, by whose identity entries share the weight."""
    value: Any
    name: str | None = None
    """Its name in a checkpoint, if those hold it."""


@dataclass(frozen=True)
class State:
    """A weight that a call may change."""

    first: Weight


@dataclass(frozen=True)
class Graph:
    """MLIR with one public function. Each argument or result that is None is an input or output."""

    text: str
    arguments: Sequence[Weight | State | None]
    results: Sequence[State | None]


@dataclass(frozen=True)
class Traced:
    source: Any
    """A `Graph`, or of PyTorch a `Recording` or an `ExportedProgram`."""
    inputs: Inputs
    outputs: Sequence[str]
    weights: Sequence[Weight]
    calls: Callable[[Sequence[Any], int], list[list[Any]]] | None
    """Calls the model in its framework so many times on the same inputs, gives the outputs of each
    call, and leaves the model as it was. Where it cannot have a state, one call stands for all."""
    layers: Callable[[Sequence[Any]], list[tuple[str, Any]]] | None = None
    """Calls it once, and gives the name and result of each layer, in the order that they end."""
    excluded_sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For a dynamic size, the nearest values for which the framework does not vouch."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Of PyTorch, what else the compiler is told of it."""
