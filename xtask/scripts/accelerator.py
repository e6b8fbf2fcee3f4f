"""Runs a model on LiteRT's GPU accelerator, with whatever Vulkan driver there is.

Chromium's software driver is enough: it tells what the accelerator takes and computes, though
nothing of its speed.
"""

import multiprocessing
import os
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]

SOFTWARE_DRIVER = "/usr/lib/chromium/vk_swiftshader_icd.json"
DECLINED = "not supported by GPU delegate:"
SECONDS = 120


def accelerate(path: str, inputs: Arrays, like: Arrays, signature: int = 0) -> tuple[Arrays, str]:
    """The outputs, in the shapes and types of `like`, and what was left to the CPU.

    The accelerator crashes on some models, so each gets a process of its own.
    """
    os.environ.setdefault("VK_ICD_FILENAMES", SOFTWARE_DRIVER)
    processes = multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)
    with tempfile.TemporaryFile("w+") as log:
        arguments = (path, signature, inputs, like, sender, log.fileno())
        child = processes.Process(target=run, args=arguments)
        child.start()
        sender.close()
        try:
            answer = receiver.recv() if receiver.poll(SECONDS) else None
        except EOFError:
            answer = None
        child.kill()
        child.join()
        log.seek(0)
        said = log.read()
    if answer is None:
        faults = [line for line in said.splitlines() if not line.startswith(("INFO", "WARNING"))]
        raise RuntimeError(f"the accelerator failed: {' '.join(faults[-3:])}")
    outputs, is_whole = answer
    declined = said.partition(DECLINED)[2].split(" operations will")[0].strip()
    return outputs, declined or ("" if is_whole else "it is not fully accelerated")


def run(
    path: str, signature: int, inputs: Arrays, like: Arrays, sender: Connection, log: int
) -> None:
    os.dup2(log, sys.stderr.fileno())
    options = Options(hardware_accelerators=HardwareAccelerator.GPU | HardwareAccelerator.CPU)
    options.gpu_options.enforce_f32 = True
    model = CompiledModel.from_file(path, options=options)
    sources, results = model.create_input_buffers(signature), model.create_output_buffers(signature)
    for buffer, array in zip(sources, inputs, strict=True):
        buffer.write(array)
    model.run_by_index(signature, sources, results)
    pairs = zip(results, like, strict=True)
    outputs = [buffer.read(array.size, array.dtype).reshape(array.shape) for buffer, array in pairs]
    sender.send((outputs, model.is_fully_accelerated()))
