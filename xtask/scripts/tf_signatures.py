"""Lists how the type attributes of TensorFlow's ops follow from their operands and results.

    python xtask/scripts/tf_signatures.py > \\
        crates/reknit-passes/src/import/tensorflow/flow/custom/signatures.txt

Needs TensorFlow. It leaves out the ops without a kernel for the CPU, and the control flow and the
references of TensorFlow 1.
"""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

PARTS_OF_GRAPHS = re.compile("Switch|Merge|Enter|Exit|NextIteration|LoopCond|Placeholder.*|Const")


def spelt(argument: Any) -> str:
    if argument.type_list_attr:
        return f"*{argument.type_list_attr}"
    ty = argument.type_attr or "-"
    return f"{argument.number_attr}*{ty}" if argument.number_attr else str(ty)


def is_wanted(op: Any) -> bool:
    registered = kernels.get_registered_kernels_for_op(op.name).kernel
    return (
        not PARTS_OF_GRAPHS.fullmatch(op.name)
        and not any(it.is_ref for it in [*op.input_arg, *op.output_arg])
        and any(it.device_type in ("CPU", "DEFAULT") for it in registered)
    )


def main() -> None:
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(dir(tf.raw_ops)):
        op = op_def_registry.get(name)
        if op is not None and is_wanted(op):
            sides = [[spelt(it) for it in side] for side in (op.input_arg, op.output_arg)]
            groups[" ".join([*sides[0], "->", *sides[1]])].append(name)
    print(f"# Made by xtask/scripts/tf_signatures.py from the ops of TensorFlow {tf.__version__}.")
    print("# `T` sets a type, `N*T` a count and a type, `*T` a list of types, and `-` nothing.")
    for signature, names in sorted(groups.items()):
        for line in textwrap.wrap(" ".join(names), 100):
            print(f"{signature}: {line}")


if __name__ == "__main__":
    main()
