"""Lists how the type attributes of TensorFlow's ops follow from their operands and results.

    python xtask/scripts/tf_signatures.py > \\
        crates/reknit-passes/src/import/tensorflow/flow/custom/signatures.txt

Needs TensorFlow. It leaves out the ops that make no sense in a model for LiteRT.
"""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

UNWANTED = re.compile(
    "Dataset|Iterator|TPU|Collective|Summary|Queue|Reader|Stage|Accumulator|Barrier|Debug|Xla|Nccl"
    "|Boosted|Sdca|Save|Restore|File|Session|Send|Recv|PyFunc|Quantized|Grad(V\\d)?$|Backprop"
    "|^(Switch|Merge|Enter|Exit|NextIteration|LoopCond|Placeholder.*|Const)$"
)


def spelt(argument: Any) -> str:
    if argument.type_list_attr:
        return f"*{argument.type_list_attr}"
    ty = argument.type_attr or "-"
    return f"{argument.number_attr}*{ty}" if argument.number_attr else str(ty)


def is_wanted(op: Any) -> bool:
    def has_one_length(arguments: Any) -> bool:
        return len({it.number_attr or it.type_list_attr for it in arguments} - {""}) <= 1

    arguments = [*op.input_arg, *op.output_arg]
    registered = kernels.get_registered_kernels_for_op(op.name).kernel
    return (
        not UNWANTED.search(op.name.removesuffix("BackpropInput").removesuffix("BackpropInputV2"))
        and not any(it.is_ref or it.type == tf.resource.as_datatype_enum for it in arguments)
        and not any("func" in it.type for it in op.attr)
        and has_one_length(op.input_arg)
        and has_one_length(op.output_arg)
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
