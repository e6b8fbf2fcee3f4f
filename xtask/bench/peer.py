"""Converts a folder's `model.mlir` with the stock converter: `peer.py FOLDER OUT ROUNDS`.

It prints JSON: the seconds of its import and first conversion, those of a later one, and its peak
memory after the first.
"""

import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path


def convert(folder: Path, output: str) -> float:
    start = time.perf_counter()
    ir = importlib.import_module("litert_converter.mlir.ir")
    passes = importlib.import_module("litert_converter.mlir.passmanager")
    api = importlib.import_module("litert_converter.mlir._mlir_libs.converter_api_ext")
    context, config = ir.Context(), api.ConvertToTFLConfig()
    api.prepare_mlir_context(context)
    for name, value in json.loads((folder / "meta.json").read_text())["converter_options"].items():
        setattr(config, name, value)
    with context:
        module = ir.Module.parseFile(str(folder / "model.mlir"))
        api.run_convert_to_tfl_passes(module, passes.PassManager(), config)
        api.export_flatbuffer_to_file(module.operation, output)
        return time.perf_counter() - start


def peak_bytes() -> int:
    """Not `ru_maxrss`, which starts at the peak of the process that started this one."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


if __name__ == "__main__":
    folder, output, rounds = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    cold, peak = convert(folder, output), peak_bytes()
    warm = statistics.median(convert(folder, output) for _ in range(rounds))
    print(json.dumps({"cold": cold, "warm": warm, "peak": peak}))
