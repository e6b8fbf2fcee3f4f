"""Runs a model in its framework, and saves the results that the compiler's `--expect` takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from reknit import _arrays, _process
from reknit._errors import ConversionError, Diagnostic, ExportError
from reknit._models import Signature
from reknit._signature import ROLES, position
from reknit._traced import LEAST_TRACED_SIZE

Shapes = Mapping[str, Sequence[int]]

# The sizes that are made up for an example that leaves them open.
_BATCH, _LENGTH = 2, 32
# No larger size is tried only to see what happens past the range that was traced.
_MAX_TRIED_SIZE = 4097
_SECOND_CALL = "on the second call; a file keeps only the state that is in buffers or variables"


@dataclass(frozen=True)
class _Call:
    signature: Signature
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    file: Path
    occasion: str
    """How it differs from a first call on the example, as the end of a sentence."""

    def save(self, layers: Sequence[tuple[str, Any]] = ()) -> None:
        signature = self.signature
        arrays: dict[str, Any] = {}
        for role, values in zip(ROLES, (self.inputs, self.outputs), strict=True):
            named = zip(signature.names(role), signature.as_in_file(role, values), strict=True)
            arrays |= {f"{role}s/{name}": value for name, value in named}
        if self.occasion == _SECOND_CALL:
            arrays |= {
                f"earlier/{name}": it for name, it in arrays.items() if name.startswith("inputs/")
            }
        arrays |= {f"layers/{at}/{name}": value for at, (name, value) in enumerate(layers)}
        _arrays.save(self.file, {f"{signature.key}/{name}": it for name, it in arrays.items()})


class Check:
    """The calls that a build is held to: on the example, and at other dynamic sizes."""

    def __init__(
        self,
        signatures: Sequence[Signature],
        shapes: Shapes,
        compiler: _process.Compiler,
        scratch: Path,
    ) -> None:
        self._compiler, self._scratch = compiler, scratch
        self._calls: list[_Call] = []
        self.warnings: list[Diagnostic] = []
        for signature in signatures:
            self._add_calls(signature, shapes)

    def _add_calls(self, signature: Signature, shapes: Shapes) -> None:
        traced = signature.traced
        if traced.calls is None:
            return self._warn(signature, "it has no example inputs")
        fixed = _fixed_sizes(signature, shapes)
        example = _example(signature, fixed)
        settled = {traced.inputs.axes[at].get(axis) for at, axis in fixed}
        sizes = {
            label: max(size, LEAST_TRACED_SIZE)
            for label, size in traced.inputs.sizes.items()
            if label not in settled
        }
        inputs = _at_sizes(signature, example, sizes)
        try:
            outputs, *later = traced.calls(inputs, 2)
        except Exception as error:
            if not fixed and not any(map(_is_spec, traced.inputs.examples)):
                raise ExportError(f"the model fails on its example: {error}") from error
            return self._warn(signature, f"it fails on the inputs that were made up: {error}")
        if not all(map(_arrays.can_save, [*inputs, *outputs])):
            return self._warn(signature, "an input or an output holds no numbers")
        self._add(signature, inputs, outputs, "")
        if later and not _arrays.are_equal(outputs, later[0]):
            self._add(signature, inputs, later[0], _SECOND_CALL)
        for label, size in _other_sizes(signature, sizes):
            inputs = _at_sizes(signature, example, {**sizes, label: size})
            try:
                [others] = traced.calls(inputs, 1)
            except Exception:  # The model itself does not take this size.
                continue
            # No file can drop an axis just when its size is 1, as `squeeze()` does.
            if size > 1 or [it.ndim for it in others] == [it.ndim for it in outputs]:
                self._add(
                    signature,
                    inputs,
                    others,
                    f"when `{label}` is {size}, so the model may depend on that size",
                )

    def _warn(self, signature: Signature, why: str) -> None:
        message = f"`{signature.key}` is not checked: {why}"
        self.warnings.append(Diagnostic("warning", message, None, str(self._scratch), 1, 1, ()))

    def _add(
        self, signature: Signature, inputs: Sequence[Any], outputs: Sequence[Any], occasion: str
    ) -> None:
        if len(outputs) != len(signature.traced.outputs):
            raise ConversionError(
                f"the model gives {len(outputs)} tensors"
                f" but {len(signature.traced.outputs)} when it is traced {occasion}".rstrip()
            )
        if outputs:
            file = self._scratch / f"expected_{len(self._calls)}.safetensors"
            self._calls.append(_Call(signature, inputs, outputs, file, occasion))
            self._calls[-1].save()

    def run(self, source: Path, flags: _process.Flags) -> None:
        """Checks the model, and writes nothing."""
        if self._calls:
            with self._explaining(source, flags):
                checked = self._compiler.check(source, [*flags, *self._expectations()])
            files = [str(call.file) for call in self._calls]
            self.warnings += [it for it in checked.diagnostics if it.file in files]

    def build(
        self, source: Path, flags: _process.Flags, building: _process.Flags
    ) -> _process.Finished:
        """Builds the model if it passes. The flags in `building` do not change the float model."""
        with self._explaining(source, flags):
            return self._compiler.build(source, [*flags, *building, *self._expectations()])

    def _expectations(self) -> _process.Flags:
        return [("expect", call.file) for call in self._calls]

    @contextmanager
    def _explaining(self, source: Path, flags: _process.Flags) -> Iterator[None]:
        try:
            yield
        except ConversionError as error:
            faulty = {it.file for it in error.diagnostics if it.severity == "error"}
            call = next((it for it in self._calls if str(it.file) in faulty), None)
            if call is None:
                raise
            raise _explained(error, call, partial(self._compiler.check, source), flags) from None


def _explained(
    error: ConversionError,
    call: _Call,
    check: Callable[[_process.Flags], object],
    flags: _process.Flags,
) -> ConversionError:
    """The error of one call, which names the first layer that differs if that can be found."""
    if call.signature.traced.layers and call.occasion != _SECOND_CALL:
        call.save(call.signature.traced.layers(call.inputs))
        try:
            check([*flags, ("expect", call.file)])
        except ConversionError as detailed:
            error = detailed
    lines = [str(it) for it in error.diagnostics if it.file == str(call.file)]
    if call.occasion:
        lines.append(f"this happens {call.occasion}")
    lines.append("nothing was written; `check=False` writes the model all the same")
    return ConversionError("\n".join(lines), error.diagnostics, is_of_check=True)


def _fixed_sizes(signature: Signature, shapes: Shapes) -> dict[tuple[int, int], int]:
    """The size that `input_shapes` gives, by the input and the axis of the example."""
    fixed: dict[tuple[int, int], int] = {}
    for name, shape in shapes.items():
        at = position(signature.names("input"), name, "input")
        if at is not None and len(shape) == len(signature.traced.inputs.examples[at].shape):
            if signature.has_channels_last("input", at) and len(shape) > 2:
                shape = [shape[0], shape[-1], *shape[1:-1]]
            fixed |= {(at, axis): size for axis, size in enumerate(shape)}
    return fixed


def _is_spec(example: Any) -> bool:
    """Whether it only tells a shape and a type, as a `jax.ShapeDtypeStruct` does."""
    return not hasattr(example, "__array__")


def _example(signature: Signature, fixed: Mapping[tuple[int, int], int]) -> list[Any]:
    """The example, with the sizes that are fixed, and with values where it has none."""
    inputs, values = signature.traced.inputs, []
    labelled = {
        inputs.axes[at][axis]: size for (at, axis), size in fixed.items() if axis in inputs.axes[at]
    }
    for at, (example, axes) in enumerate(zip(inputs.examples, inputs.axes, strict=True)):
        sizes = {axis: labelled[label] for axis, label in axes.items() if label in labelled}
        sizes |= {axis: size for (own, axis), size in fixed.items() if own == at}
        values.append(_arrays.resized(_made_up(example) if _is_spec(example) else example, sizes))
    return values


def _made_up(spec: Any) -> Any:
    """Floats from 0 to 1. Integers are mostly indices or masks: 0 or 1."""
    numpy = import_module("numpy")
    open_sizes = [_BATCH, *[_LENGTH] * len(spec.shape)]
    shape = [it if isinstance(it, int) else open_sizes[axis] for axis, it in enumerate(spec.shape)]
    dtype = numpy.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype))
    values = numpy.random.default_rng(0).random(shape)
    return numpy.asarray(numpy.round(values) if dtype.kind in "biu" else values).astype(dtype)


def _at_sizes(signature: Signature, example: Sequence[Any], sizes: Mapping[str, int]) -> list[Any]:
    return [
        _arrays.resized(value, {axis: sizes[it] for axis, it in axes.items() if it in sizes})
        for value, axes in zip(example, signature.traced.inputs.axes, strict=True)
    ]


def _other_sizes(signature: Signature, sizes: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """Where else each dynamic size is tried: at 1, at one more, and just outside its range."""
    for label, size in sizes.items():
        outside = signature.traced.excluded_sizes.get(label, ())
        others = {1, size + 1, *(it for it in outside if it <= _MAX_TRIED_SIZE)}
        yield from ((label, it) for it in sorted(others))
