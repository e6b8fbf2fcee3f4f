import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from reknit._binary import binary
from reknit._errors import ConversionError, ConversionWarning, Diagnostic, Frame
from reknit._export import export, framework_of
from reknit._files import StrPath

_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Conversion:
    """A model that was written."""

    path: Path
    ops: int
    bytes: int
    error: float | None
    """Of quantization, on the calibration samples, as a share of the output's range."""
    diagnostics: tuple[Diagnostic, ...]


def convert(
    model: Any,
    example_inputs: Any = None,
    path: StrPath | None = None,
    *,
    params: Any = None,
    weights: StrPath | None = None,
    partial_weights: bool | None = None,
    quantize: Literal["float16", "weights", "dynamic", "int4", "int8", "int16x8"] | None = None,
    calibration: StrPath | Iterable[Any] | None = None,
    calibration_method: Literal["min-max", "percentile"] | None = None,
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

    The model, its inputs and `params` are as for `export`; `convert(file, path)` takes MLIR or
    `.tflite`. The other options are those of `reknit build`. `calibration` may also be the samples
    themselves, each like `example_inputs`. Each warning is issued as a `ConversionWarning`.

    Raises:
        ExportError: The framework cannot trace the model.
        ConversionError: The compiler refuses it, or an option. The file at `path` stays as it was.
    """
    is_file = isinstance(model, str | os.PathLike)
    if is_file:
        path = path or example_inputs or Path(model).with_suffix(".tflite")
    elif path is None or example_inputs is None:
        raise TypeError("a model needs example inputs and a path to be written to")
    with tempfile.TemporaryDirectory(prefix="reknit-") as scratch:
        source = model if is_file else Path(scratch, "model.mlir")
        if not is_file:
            export(model, example_inputs, source, params=params, weights=weights is None)
        if calibration is not None and not isinstance(calibration, str | os.PathLike):
            keeps_order = is_file or framework_of(model) == "torch"
            calibration = _save_samples(calibration, Path(scratch, "samples.npz"), keeps_order)
        shapes = (input_shapes or {}).items()
        flags = [
            ("output", path),
            ("weights", weights),
            ("partial-weights", None if partial_weights is None else str(partial_weights).lower()),
            ("quantize", quantize),
            ("calibration", calibration),
            ("calibration-method", calibration_method),
            ("recipe", recipe),
            ("max-error", max_error),
            ("io-type", io_type),
            ("target", target),
            ("tf-ops", tf_ops),
            ("definitions", definitions),
            ("sparsify", None if sparsify is None else str(sparsify).lower()),
            *(("input-shape", f"{name}={'x'.join(map(str, sizes))}") for name, sizes in shapes),
            *(("disable-rule", name) for name in disable_rules),
        ]
        return _build(source, Path(path), flags)


def _leaves(tree: Any, keeps_order: bool) -> list[Any]:
    """In the order of the model's inputs. All frameworks but PyTorch sort a dictionary's keys."""
    if isinstance(tree, Mapping):
        tree = [tree[key] for key in (tree if keeps_order else sorted(tree))]
    if isinstance(tree, tuple | list):
        return [leaf for it in tree for leaf in _leaves(it, keeps_order)]
    return [tree.detach().cpu() if hasattr(tree, "detach") else tree]


def _save_samples(samples: Iterable[Any], path: Path, keeps_order: bool) -> Path:
    numpy = import_module("numpy")
    rows = [_leaves(it, keeps_order) for it in samples]
    try:
        columns = [numpy.stack(it) for it in zip(*rows, strict=True)]
    except ValueError as error:
        raise ConversionError("the calibration samples differ in their shapes") from error
    numpy.savez(path, **{f"input_{at}": it for at, it in enumerate(columns)})
    return path


def _build(source: StrPath, path: Path, flags: Iterable[tuple[str, Any]]) -> Conversion:
    words = [f"--{flag}={value}" for flag, value in flags if value is not None]
    command = [str(binary()), "build", "--message-format=json", *words, "--", os.fspath(source)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False
    )
    events = [json.loads(line) for line in done.stdout.split("\n") if line]
    diagnostics = tuple(_diagnostic(it) for it in events if it["event"] == "diagnostic")
    if done.returncode:
        errors = [str(it) for it in diagnostics if it.severity == "error"]
        more = [f"and {len(errors) - _ERRORS_SHOWN} more"] if len(errors) > _ERRORS_SHOWN else []
        message = "\n".join(errors[:_ERRORS_SHOWN] + more) or done.stderr.split("\n\n")[0]
        raise ConversionError(message or f"reknit ended with {done.returncode}", diagnostics)
    for it in diagnostics:
        if it.severity == "warning":
            warnings.warn(str(it), ConversionWarning, stacklevel=3)
    built = next(it for it in events if it["event"] == "built")
    error = built.get("quantization", {}).get("error")
    return Conversion(path, built["ops"], built["bytes"], error, diagnostics)


def _diagnostic(event: Mapping[str, Any]) -> Diagnostic:
    origin = tuple(Frame(it["file"], it["line"]) for it in event["origin"])
    fields = ("severity", "message", "rule", "file", "line", "column")
    return Diagnostic(origin=origin, **{it: event[it] for it in fields})
