import gc
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from reknit import _arrays, _process, _samples, _watcher
from reknit._check import Check, Shapes
from reknit._entry import Entry
from reknit._errors import ConversionWarning, Diagnostic
from reknit._files import StrPath
from reknit._link import is_torch, link, write_archive
from reknit._models import Signature, failures_of, names_in, trace
from reknit._signature import Dynamic


@dataclass(frozen=True)
class Conversion:
    """A model that was written."""

    path: Path
    ops: int
    bytes: int
    error: float | None
    """Of quantization, on the calibration samples, as a share of the output's range."""
    diagnostics: tuple[Diagnostic, ...]
    passes_reused: int = 0
    """How many results of passes came from earlier calls."""
    drift: float | None = None
    """Of a language model, the mean absolute change of a token's log-probability on the texts."""
    agreement: float | None = None
    """The share of those tokens after which the same one stays likeliest."""


def convert(
    model: Any,
    example_inputs: Any = None,
    path: StrPath | None = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    params: Any = None,
    dynamic: Dynamic | None = None,
    channels_last: Sequence[str] = (),
    check: bool = True,
    weights: StrPath | None = None,
    partial_weights: bool | None = None,
    quantize: Literal["float16", "weights", "dynamic", "int4", "int8", "int16x8"] | None = None,
    calibration: StrPath | Iterable[Any] | None = None,
    calibration_method: Literal["least-error", "min-max", "percentile"] | None = None,
    recipe: StrPath | None = None,
    max_error: float | None = None,
    io_type: Literal["float", "int8", "uint8", "int16"] | None = None,
    target: Literal["cpu", "gpu", "micro"] | None = None,
    tf_ops: Literal["refuse", "custom", "select"] | None = None,
    definitions: StrPath | None = None,
    sparsify: bool | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    disable_rules: Iterable[str] = (),
) -> Conversion:
    """Writes a model as `.tflite`: `convert(model, example_inputs, path)`, or from a file.

    The model may be a dictionary of entries, one for each signature. It and the options that an
    `Entry` has are as described there; `calibration` may also be an `.npz` file. The other options
    are those of `reknit build`. `convert(file, path)` takes what that command does, or the folder
    of a SavedModel. Each warning is issued as a `ConversionWarning`.

    With `check`, the converted model has to give the framework's own results, before any
    quantization.

    Raises:
        ExportError: The framework cannot trace the model.
        ConversionError: The compiler refuses the model or an option, or the check fails. The file
            at `path` stays as it was.
    """
    if _is_path(example_inputs) and path is None:
        example_inputs, path = None, example_inputs
    if _is_path(model):
        path = path or Path(model).with_suffix(".tflite")
        if Path(model, "saved_model.pb").exists():
            with failures_of("tensorflow"):
                model = import_module("tensorflow").saved_model.load(os.fspath(model))
    if path is None:
        raise TypeError("a model needs a path to be written to")
    shapes = input_shapes or {}
    converting = [
        ("target", target),
        ("tf-ops", tf_ops),
        ("definitions", definitions),
        *(("input-shape", f"{name}={'x'.join(map(str, it))}") for name, it in shapes.items()),
        *(("disable-rule", name) for name in disable_rules),
    ]
    building = [
        ("weights", weights),
        ("partial-weights", partial_weights),
        ("quantize", quantize),
        ("calibration", calibration if _is_path(calibration) else None),
        ("calibration-method", calibration_method),
        ("recipe", recipe),
        ("max-error", max_error),
        ("io-type", io_type),
        ("sparsify", sparsify),
    ]
    given = Entry(
        model,
        example_inputs,
        example_kwargs=example_kwargs,
        params=params,
        dynamic=dynamic,
        channels_last=channels_last,
        calibration=None if isinstance(calibration, str | os.PathLike) else calibration,
    )
    with (
        _watcher.reported_call(path) as call,
        _process.scratch_folder() as scratch,
        without_collections(),
    ):
        job = _Job(_process.Compiler(path), converting, building, scratch, call)
        if _is_path(model):
            built = job.build_file(given)
        else:
            built = job.build_model(given, shapes, checks=check, has_checkpoint=weights is not None)
        call.diagnostics = built.diagnostics
    return concluded(built, path)


def concluded(built: _process.Finished, path: StrPath) -> Conversion:
    """Issues the warnings, at the line that called its caller."""
    for it in built.diagnostics:
        if it.severity == "warning":
            warnings.warn(str(it), ConversionWarning, stacklevel=3)
    event = built.event
    quantization = event.get("quantization", {})
    drift = quantization.get("drift", {})
    return Conversion(
        Path(path),
        event["ops"],
        event["bytes"],
        quantization.get("error"),
        built.diagnostics,
        event["passes_reused"],
        drift.get("mean"),
        drift.get("agreement"),
    )


@contextmanager
def without_collections() -> Iterator[None]:
    """A trace makes so many objects that Python would often search all memory for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True)
class _Job:
    compiler: _process.Compiler
    converting: _process.Flags
    """The flags that decide what the float model is."""
    building: _process.Flags
    scratch: Path
    call: _watcher.Call

    def build_file(self, given: Entry) -> _process.Finished:
        for name in ("example_kwargs", "params", "dynamic"):
            if getattr(given, name) is not None:
                raise TypeError(f"`{name}` is for a model that is yet to be exported, not a file")
        flags = [*self.converting, *self.building]
        flags += [("channels-last", name) for name in names_in(given.channels_last)]
        if given.calibration is not None:
            flags.append(("calibration", _samples.of_file(given.calibration, self.scratch)))
        with self.call.stage("compiling"):
            return self.compiler.build(given.model, flags)

    def build_model(
        self, given: Entry, shapes: Shapes, *, checks: bool, has_checkpoint: bool
    ) -> _process.Finished:
        with self.call.stage("tracing"):
            signatures = trace(given)
        with self.call.stage("running the example"):
            check = Check(signatures if checks else [], shapes, self.compiler, self.scratch)
        with self.call.stage("handing over"):
            source, own_weights = self._write(signatures, has_checkpoint=has_checkpoint)
            samples = _samples.of_entries(signatures, self.scratch)
        own = [*self.converting, ("weights", own_weights)]
        building = [*self.building, ("calibration", samples)]
        with self.call.stage("compiling and checking" if checks else "compiling"):
            if has_checkpoint:
                # The framework's results are those of the model's own weights.
                check.run(source, own)
                built = self.compiler.build(source, [*self.converting, *building])
            else:
                built = check.build(source, own, building)
        # Each call of the check gives the same warnings.
        unique = {str(it): it for it in (*built.diagnostics, *check.warnings)}
        return replace(built, diagnostics=tuple(unique.values()))

    def _write(
        self, signatures: Sequence[Signature], *, has_checkpoint: bool
    ) -> tuple[Path, Path | None]:
        """The model's file, and that of the weights which it lacks."""
        if all(map(is_torch, signatures)):
            write_archive(signatures, self.scratch / "model.pt2")
            return self.scratch / "model.pt2", None
        text, weights = self.scratch / "model.mlir", self.scratch / "weights.safetensors"
        left_out = link(signatures, text, "named" if has_checkpoint else "large", self.scratch)
        _arrays.save(weights, left_out)
        return text, weights if left_out else None
