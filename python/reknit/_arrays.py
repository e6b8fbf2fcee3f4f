"""Tensors of any framework, and the `.safetensors` files in which they go to the compiler.

PyTorch's tensors never pass through NumPy, which PyTorch does not need.
"""

import ctypes
import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from reknit._errors import Error
from reknit._files import StrPath, replacing

_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def is_array(value: Any) -> bool:
    """Whether it is a tensor, or a description of one such as a `tf.TensorSpec`."""
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _is_torch(array: Any) -> bool:
    return hasattr(array, "detach")


def type_name(array: Any) -> str:
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def can_save(array: Any) -> bool:
    return type_name(array) in _TYPES or type_name(array).startswith("complex")


def on_host(array: Any) -> Any:
    """A tensor of PyTorch on the CPU, or else a NumPy array."""
    return array.detach().cpu() if _is_torch(array) else import_module("numpy").asarray(array)


def _library(array: Any) -> Any:
    return import_module("torch" if _is_torch(array) else "numpy")


def stacked(arrays: Sequence[Any]) -> Any:
    arrays = [on_host(it) for it in arrays]
    if all(map(_is_torch, arrays)):
        return import_module("torch").stack(arrays)
    return import_module("numpy").stack(arrays)


def with_channels_last(array: Any) -> Any:
    array = on_host(array)
    return _library(array).moveaxis(array, 1, -1) if array.ndim > 2 else array


def resized(array: Any, sizes: Mapping[int, int]) -> Any:
    """`array`, cut or repeated along these axes."""
    for axis, size in sizes.items():
        if array.shape[axis] not in (0, size):
            rows = [at % array.shape[axis] for at in range(size)]
            array = array if _is_torch(array) else on_host(array)
            array = array[(*[slice(None)] * axis, rows)]
    return array


def _as_real(array: Any) -> Any:
    """A complex number is a pair of floats along one more axis."""
    if type_name(array).startswith("complex"):
        return _library(array).stack([array.real, array.imag], -1)
    return array


def _bytes_of(array: Any) -> bytes:
    if not _is_torch(array):
        return bytes(array.tobytes())
    dense = array.resolve_neg().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes) if dense.nbytes else b""


def are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two lists of tensors hold the same bits."""

    def bits(arrays: Sequence[Any]) -> list[bytes]:
        return [_bytes_of(_as_real(on_host(it))) for it in arrays]

    return bits(first) == bits(second)


def save(path: StrPath, arrays: Mapping[str, Any]) -> None:
    saved = {name: _as_real(on_host(array)) for name, array in arrays.items()}
    header, end = {}, 0
    for name, array in saved.items():
        if type_name(array) not in _TYPES:
            raise Error(f"`{name}` holds values of `{type_name(array)}`, which reknit cannot store")
        start, end = end, end + array.nbytes
        header[name] = {
            "dtype": _TYPES[type_name(array)],
            "shape": list(array.shape),
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(map(_bytes_of, saved.values()))
