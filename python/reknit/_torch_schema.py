"""Spells tensors and arguments as the JSON of a `.pt2` file has them.

`torch/_export/serde/schema.py` is the authority. Its serializer takes longer than a recording.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

Json = dict[str, Any]

_CPU = {"type": "cpu", "index": None}
_STRIDED = 7
_DTYPES = {
    torch.uint8: 1,
    torch.int8: 2,
    torch.int16: 3,
    torch.int32: 4,
    torch.int64: 5,
    torch.float16: 6,
    torch.float32: 7,
    torch.float64: 8,
    torch.complex64: 10,
    torch.complex128: 11,
    torch.bool: 12,
    torch.bfloat16: 13,
}
_MEMORY_FORMATS = {
    torch.contiguous_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    torch.preserve_format: 4,
}


def tensor_meta(tensor: Any) -> Json:
    return {
        "dtype": _DTYPES[tensor.dtype],
        "sizes": [{"as_int": it} for it in tensor.shape],
        "requires_grad": False,
        "device": _CPU,
        "strides": [{"as_int": it} for it in tensor.stride()],
        "storage_offset": {"as_int": tensor.storage_offset()},
        "layout": _STRIDED,
    }


def argument(value: Any, name_of: Callable[[Any], str]) -> Json:
    """Raises `TypeError` for a value that has no spelling here."""
    match value:
        case torch.Tensor():
            return {"as_tensor": {"name": name_of(value)}}
        case None:
            return {"as_none": True}
        case bool():
            return {"as_bool": value}
        case int():
            return {"as_int": value}
        case float():
            return {"as_float": _float(value)}
        case str():
            return {"as_string": value}
        case list() | tuple():
            return _list([argument(it, name_of) for it in value])
        case torch.dtype():
            return {"as_scalar_type": _DTYPES[value]}
        case torch.memory_format():
            return {"as_memory_format": _MEMORY_FORMATS[value]}
        case torch.device() if value.type == "cpu":
            return {"as_device": _CPU}
        case torch.strided:
            return {"as_layout": _STRIDED}
    raise TypeError(f"a graph cannot hold {value!r}")


def _float(number: float) -> float | str:
    """JSON has no infinity, so that is the string `"Infinity"`."""
    return number if math.isfinite(number) else json.dumps(number)


def _list(items: Sequence[Json]) -> Json:
    tags = {tag for item in items for tag in item} or {"as_int"}
    if "as_none" in tags and tags <= {"as_none", "as_tensor"}:
        return {"as_optional_tensors": items}
    if len(tags) > 1 or not tags <= {"as_tensor", "as_int", "as_float", "as_bool"}:
        raise TypeError(f"a graph cannot hold a list of {tags}")
    return {f"{tag}s": [item[tag] for item in items] for tag in tags}


def plain(structure: Any) -> Any:
    """With a tuple for each class, since one such as a user's named tuple cannot be saved."""
    if structure.is_leaf():
        return structure
    children = [plain(it) for it in structure.children()]
    if structure.type in (tuple, list, dict):
        return pytree.TreeSpec(structure.type, structure.context, children)
    return pytree.TreeSpec(tuple, None, children)


def program(graph: Json, signature: Json, in_spec: Any, out_spec: Any) -> Json:
    """A whole program, in which no size is dynamic."""
    symbols = ("sym_int_values", "sym_bool_values", "sym_float_values", "custom_obj_values")
    call = {
        "inputs": [],
        "outputs": [],
        "in_spec": pytree.treespec_dumps(plain(in_spec)),
        "out_spec": pytree.treespec_dumps(plain(out_spec)),
    }
    return {
        "graph_module": {
            "graph": graph | {it: {} for it in symbols},
            "signature": signature,
            "module_call_graph": [{"fqn": "", "signature": call}],
        },
        "opset_version": {"aten": torch._C._get_max_operator_version()},
        "range_constraints": {},
        "schema_version": {"major": 8, "minor": 20},
        "verifiers": ["TRAINING"],
        "torch_version": torch.__version__,
    }
