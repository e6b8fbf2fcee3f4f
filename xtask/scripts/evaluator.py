"""Compares `reknit run` with results that are known. REKNIT is the first argument of the script."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def as_real(array: Array) -> Array:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def evaluate(model: bytes, inputs: list[Array]) -> list[Array] | str:
    """The outputs, or the message with which the model is refused."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(model)
        arrays: dict[str, Any] = {f"input_{at}": as_real(it) for at, it in enumerate(inputs)}
        np.savez(Path(folder, "in.npz"), **arrays)
        command = [os.path.abspath(sys.argv[1]), "run", "model", "--inputs=in.npz", "-o", "out.npz"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return done.stderr if done.returncode else list(np.load(Path(folder, "out.npz")).values())


def check_evaluator(
    model: bytes, inputs: list[Array], outputs: list[Array], distance: float = 0
) -> None:
    """Floats may differ by rounding, and any value by `distance`."""
    given = evaluate(model, inputs)
    assert not isinstance(given, str), given
    for actual, expected in zip(given, map(as_real, outputs), strict=True):
        slack = 1e-5 if expected.dtype.kind == "f" else 0
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual, expected)
        is_close = np.allclose(actual.astype(float), expected, slack, slack + distance, True)
        assert is_close, f"the evaluator gives {actual.tolist()}, not {expected.tolist()}"
