"""`old_runtime.py MODULE FOLDER MODEL`: runs a file on an old runtime, in that one's environment.

It prints `refused`, or the greatest error on the folder's inputs as a share of an output's range.
It prints `missing` under a Python for which that runtime has no wheel.
"""

import sys
from importlib import import_module
from importlib.util import find_spec

LAST_PYTHONS = {"tflite_runtime": (3, 11), "ai_edge_litert": (3, 12)}


def outcome(module: str, folder: str, path: str) -> str:
    if find_spec(module) is None and sys.version_info[:2] > LAST_PYTHONS[module]:
        return "missing"
    np = import_module("numpy")
    try:
        interpreter = import_module(f"{module}.interpreter").Interpreter(path)
    except ValueError:
        return "refused"
    interpreter.allocate_tensors()
    inputs, expected = np.load(f"{folder}/inputs.npz"), np.load(f"{folder}/expected.npz")
    for at, details in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(details["index"], inputs[f"input_{at}"])
    interpreter.invoke()
    errors = []
    for at, details in enumerate(interpreter.get_output_details()):
        exact = expected[f"output_{at}"]
        errors.append(np.abs(interpreter.get_tensor(details["index"]) - exact) / np.ptp(exact))
    return str(np.max([error.max() for error in errors]))


if __name__ == "__main__":
    print(outcome(*sys.argv[1:]))
