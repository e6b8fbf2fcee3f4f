"""Builds a model, and runs it on LiteRT's built-in kernels, on XNNPACK or on LiteRT Micro."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from evaluator import Array

# The names that reknit's warnings use.
BUILTIN, XNNPACK, MICRO = "LiteRT", "XNNPACK", "LiteRT Micro"
# Micro's package exists for few platforms. Where the tests' requirements name it, it must be there.
HAS_MICRO = find_spec("tflite_micro") is not None
assert HAS_MICRO or (sys.platform, os.uname().machine) != ("linux", "x86_64"), "no tflite-micro"
RUNTIMES = [BUILTIN, XNNPACK, MICRO] if HAS_MICRO else [BUILTIN, XNNPACK]
micro: Any = import_module("tflite_micro.python.tflite_micro.runtime") if HAS_MICRO else None

DECLINES, FAILS = "declines it", "fails on it"
ARENA = 1 << 22
SECONDS = 60

Call = Callable[[list[Array]], list[Array]]


@dataclass
class Built:
    content: bytes
    warnings: list[str]
    summary: dict[str, Any]


def build(source: bytes, *flags: str) -> Built | None:
    """None if the source is refused. REKNIT is the first argument of the script."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.tflite")
        command = [sys.argv[1], "build", "-", "-o", str(output), "--message-format=json", *flags]
        done = subprocess.run(command, input=source, capture_output=True, timeout=SECONDS)
        assert done.returncode in (0, 1) and b"fault in reknit" not in done.stdout, (source, done)
        if done.returncode:
            return None
        events = [json.loads(line) for line in done.stdout.splitlines()]
        warnings = [it["message"] for it in events if it.get("severity") == "warning"]
        return Built(output.read_bytes(), warnings, events[-1])


def load_on_litert(content: bytes, kernels: OpResolverType) -> Call:
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def call(inputs: list[Array]) -> list[Array]:
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(it["index"]) for it in interpreter.get_output_details()]

    return call


def load_on_micro(content: bytes) -> Call:
    outputs = len(Interpreter(model_content=content).get_output_details())
    interpreter = micro.Interpreter.from_bytes(content, arena_size=ARENA)

    def call(inputs: list[Array]) -> list[Array]:
        for at, array in enumerate(inputs):
            interpreter.set_input(array, at)
        interpreter.invoke()
        return [interpreter.get_output(at) for at in range(outputs)]

    return call


def load(runtime: str, content: bytes) -> Call:
    if runtime == MICRO:
        return load_on_micro(content)
    if runtime == XNNPACK:
        return load_on_litert(content, OpResolverType.AUTO)
    return load_on_litert(content, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def run(runtime: str, content: bytes, calls: list[list[Array]]) -> list[list[Array]] | str:
    """The outputs of each call of one loaded model, or else `DECLINES` or `FAILS`.

    It runs in a child, as kernels abort on much.
    """
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(SECONDS)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            with open(writer, "wb") as pipe:
                pickle.dump(outcome(runtime, content, calls), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else FAILS


def outcome(runtime: str, content: bytes, calls: list[list[Array]]) -> list[list[Array]] | str:
    try:
        call = load(runtime, content)
    except (RuntimeError, ValueError):
        return DECLINES
    try:
        return [call(inputs) for inputs in calls]
    except RuntimeError:
        # Many of Micro's kernels look at their types only when they first run.
        return DECLINES if runtime == MICRO else FAILS
