"""Holds the warnings of `--target gpu` to TensorFlow's Analyzer: `check_targets.py REKNIT gpu`.

It builds each op in `fixtures/tflite/{kernels,common}.txt`, or else the `.tflite` or `.mlir` files
that follow. Whatever the Analyzer refuses must get a warning. It misses much, so the reverse is
only counted.
"""

import contextlib
import io
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from uses import function, read_uses

FIXTURES = Path(__file__).parents[1] / "fixtures/tflite"


def build(source: bytes, target: str) -> tuple[bytes, list[str]] | None:
    """The output and its warnings, unless the source is refused."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.tflite")
        options = ["-o", str(output), "--target", target, "--message-format", "json"]
        command = [sys.argv[1], "build", "-", *options]
        done = subprocess.run(command, input=source, capture_output=True, check=False)
        assert done.returncode in (0, 1) and b"fault in reknit" not in done.stdout, source
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        warnings = [it["message"] for it in messages if it.get("severity") == "warning"]
        return None if done.returncode else (output.read_bytes(), warnings)


def sources() -> Iterator[tuple[str, bytes]]:
    for name in ("kernels", "common"):
        for use in read_uses(FIXTURES / f"{name}.txt"):
            yield f"{use[0]} {use[1]} -> {use[2]}", function(use, "f32").encode()


def refusals(content: bytes) -> list[str]:
    analyzer, report = import_module("tensorflow").lite.experimental.Analyzer, io.StringIO()
    with contextlib.redirect_stdout(report):
        analyzer.analyze(model_content=content, gpu_compatibility=True)
    found = re.findall(r"Op#\d+ (\w+).*\n.*GPU COMPATIBILITY WARNING: (.*)", report.getvalue())
    return sorted({f"{op}: {reason}" for op, reason in found})


def check_gpu() -> Iterator[str]:
    control = build(function(["where", "2x3", "?x2xi64", ""], "f32").encode(), "cpu")
    assert control and refusals(control[0]), "this Analyzer refuses nothing; try TensorFlow 2.14"
    files = ((path, Path(path).read_bytes()) for path in sys.argv[3:])
    counts: Counter[str] = Counter()
    for label, source in files if sys.argv[3:] else sources():
        if built := build(source, "gpu"):
            refused, warnings = refusals(built[0]), built[1]
            counts[f"warned of: {bool(warnings)}, refused by the Analyzer: {bool(refused)}"] += 1
            names = re.findall(r"`tfl\.(?:basic_)?(\w+)`", str(warnings))
            warned = {name.replace("_", "") for name in names}
            # One warning of dynamic sizes stands for all the ops that have them.
            for refusal in [] if "dynamic sizes" in str(warnings) else refused:
                if refusal.split(":")[0].replace("_", "").lower() not in warned:
                    yield f"{label}: no warning of {refusal}"
    print(dict(counts))


if __name__ == "__main__":
    sys.exit("\n".join(check_gpu()) or None)
