"""The inputs and outputs of a model: their names, and which of their sizes are dynamic."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from reknit._arrays import is_array
from reknit._errors import ExportError

Path = tuple[str | int, ...]
"""The keys, fields and positions that lead to a leaf of a tree."""

Flatten = Callable[[Any], tuple[list[tuple[Path, Any]], Callable[[Sequence[Any]], Any]]]
"""Gives the leaves of a tree in the framework's order, and a function that puts others in."""

Role = Literal["input", "output"]
ROLES: tuple[Role, Role] = ("input", "output")

Dynamic = Mapping[str, Mapping[int, str]]


def step_of(key: Any) -> str | int:
    """A step of a path as JAX and PyTorch spell it."""
    step = next((getattr(key, it) for it in ("idx", "key", "name") if hasattr(key, it)), key)
    return step if isinstance(step, int) else str(step)


def names_of(paths: Sequence[Path], role: Role) -> list[str]:
    """A name for each path. An input's path starts with its parameter, which a key outranks."""

    def joined(path: Path) -> str:
        first = next((at for at, step in enumerate(path) if isinstance(step, str)), len(path))
        return ("_" if role == "input" else ".").join(map(str, path[first:]))

    def shortest(path: Path) -> str:
        has_key = role == "input" and len(path) > 1 and isinstance(path[1], str)
        return joined(path[1:] if has_key else path)

    counts = Counter(map(shortest, paths))
    wishes = [shortest(path) if counts[shortest(path)] == 1 else joined(path) for path in paths]
    names: list[str] = []
    for at, wish in enumerate(wishes):
        name = wish or f"{role}_{at}"
        while name in names or (name != wish and name in wishes):
            name += f"_{at}"
        names.append(name)
    return names


def position(names: Sequence[str], name: str, role: Role) -> int | None:
    """Of a name in the signature, or else of `input_N` or `output_N`."""
    numbered = [f"{role}_{at}" for at in range(len(names))]
    return next((it.index(name) for it in (list(names), numbered) if name in it), None)


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that may be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Functions that are not written in Python have no signature.
        return []
    return [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]


class Inputs:
    """The tensors among the arguments of a call. All else is fixed as it is in the example."""

    def __init__(
        self,
        flatten: Flatten,
        parameters: Sequence[str | None],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        dynamic: Dynamic | None,
    ) -> None:
        self._flatten = flatten
        leaves, self._unflatten = flatten((tuple(args), dict(kwargs)))
        self._leaves = [leaf for _, leaf in leaves]
        self._places = [at for at, leaf in enumerate(self._leaves) if is_array(leaf)]
        self._paths = [leaves[at][0] for at in self._places]
        self.examples = [self._leaves[at] for at in self._places]
        named = {at: name for at, name in enumerate(parameters) if name}
        paths = [
            path[1:] if path[0] else (named.get(int(path[1]), path[1]), *path[2:])
            for path in self._paths
        ]
        self.names = names_of(paths, "input")
        self.axes: list[dict[int, str]] = [{} for _ in self.names]
        """For each input, the names of its dynamic axes."""
        self.sizes: dict[str, int] = {}
        """What each of those names is in the example."""
        for name, axes in (dynamic or {}).items():
            self._make_dynamic(name, axes)

    def _make_dynamic(self, name: str, axes: Mapping[int, str]) -> None:
        at = position(self.names, name, "input")
        if at is None:
            raise ExportError(f"`dynamic` names `{name}`, but the inputs are {listed(self.names)}")
        shape = tuple(self.examples[at].shape)
        if not isinstance(axes, Mapping) or not all(isinstance(it, str) for it in axes.values()):
            raise ExportError(f"the dynamic axes of `{name}` must be as in `{{0: 'batch'}}`")
        for axis, label in axes.items():
            if axis not in range(-len(shape), len(shape)):
                raise ExportError(f"`{name}` has {len(shape)} axes, so {axis!r} cannot be dynamic")
            self.axes[at][axis % len(shape)] = label
            size = shape[axis]
            if isinstance(size, int) and self.sizes.setdefault(label, size) != size:
                raise ExportError(
                    f"`{label}` is {size} in the example of `{name}`,"
                    f" but {self.sizes[label]} elsewhere"
                )

    def call_with(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with these values for the inputs."""
        leaves = list(self._leaves)
        for at, value in zip(self._places, values, strict=True):
            leaves[at] = value
        args, kwargs = self._unflatten(leaves)
        return args, kwargs

    def of_sample(self, sample: Any) -> list[Any]:
        """The inputs in a sample: one like the example, or a dictionary by their names."""
        if isinstance(sample, Mapping) and set(sample) == set(self.names):
            return [sample[name] for name in self.names]
        leaves = dict(self._flatten((as_arguments(sample), {}))[0])
        if all(path in leaves for path in self._paths):
            return [leaves[path] for path in self._paths]
        return [leaf for leaf in leaves.values() if is_array(leaf)]


def as_arguments(example_inputs: Any) -> tuple[Any, ...]:
    if example_inputs is None:
        return ()
    return tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
