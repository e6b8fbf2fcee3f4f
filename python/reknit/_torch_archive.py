"""Writes traced programs as one `.pt2` file, with notes for the compiler beside them."""

import copy
import ctypes
import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any
from zipfile import ZipFile, ZipInfo

import torch

from reknit._files import StrPath, replacing
from reknit._models import Signature, failures_of
from reknit._torch_recorder import Recording
from reknit._torch_schema import plain, tensor_meta

Entries = Iterator[tuple[str, Any]]
"""The paths in the archive's folder, each with its text or bytes."""

_HEAD = {"archive_format": "pt2", "archive_version": "0", ".data/version": "6\n"}
_ALIGNMENT = 64


def write(signatures: Sequence[Signature], path: StrPath) -> None:
    exported, entries, names = {}, dict[str, Any](), _WeightNames()
    for at, signature in enumerate(signatures):
        # `torch.export.load` looks for "model". The names sort as the signatures do.
        name, source = f"model_{at:04}" if at else "model", signature.traced.source
        if isinstance(source, Recording):
            entries.update(_entries_of(source, name))
        else:
            exported[name] = _serializable(source)
        note = {
            "key": signature.key,
            "inputs": signature.ports("input"),
            "outputs": signature.ports("output"),
            "weight_names": names.changes(signature),
            **signature.traced.notes,
        }
        entries[f"extra/reknit/{name}.json"] = json.dumps(note)
    with replacing(path) as file, failures_of("torch"):
        if exported:
            packaging = import_module("torch.export.pt2_archive._package")
            packaging.package_pt2(file, exported_programs=exported)
        with ZipFile(file, "a") as archive:
            _add(archive, entries if exported else _HEAD | entries)


def _add(archive: ZipFile, entries: Mapping[str, Any]) -> None:
    """Each entry is aligned, as PyTorch's are, so that a weight can be used where it lies."""
    for path, content in entries.items():
        info = ZipInfo(f"archive/{path}")
        info.file_size, info.CRC = len(content), 0
        padding = -(archive.start_dir + len(info.FileHeader(zip64=True)) + 4) % _ALIGNMENT
        info.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
        with archive.open(info, "w", force_zip64=True) as entry:
            entry.write(content.encode() if isinstance(content, str) else content)


def _entries_of(recording: Recording, name: str) -> Entries:
    yield f"models/{name}.json", json.dumps(recording.program)
    yield f"data/sample_inputs/{name}.pt", ""
    yield from _tensors("weights", f"weight_{name}", name, recording.state_dict)
    yield from _tensors("constants", f"tensor_{name}", name, recording.constants)


def _tensors(folder: str, prefix: str, program: str, tensors: Mapping[str, Any]) -> Entries:
    """An entry is a whole storage, which several tensors may share."""
    config, files = {}, dict[int, str]()
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage()
        if (address := storage.data_ptr() or storage._cdata) not in files:
            files[address] = f"{prefix}_{len(files)}"
            if not tensor.is_meta:
                content = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
                yield f"data/{folder}/{files[address]}", content
        config[name] = {
            "path_name": files[address],
            "is_param": isinstance(tensor, torch.nn.Parameter),
            "use_pickle": False,
            "tensor_meta": tensor_meta(tensor),
            **({"is_absent": True} if tensor.is_meta else {}),
        }
    yield f"data/{folder}/{program}_{folder}_config.json", json.dumps({"config": config})


class _WeightNames:
    """Gives each tensor one name in all programs, by which they share it as a variable."""

    def __init__(self) -> None:
        self._by_tensor: dict[Any, str] = {}

    def changes(self, signature: Signature) -> dict[str, str]:
        program, changes = signature.traced.source, {}
        earlier, taken = dict(self._by_tensor), set(self._by_tensor.values())
        for name, tensor in (program.state_dict | program.constants).items():
            if isinstance(tensor, torch.Tensor) and tensor.numel():
                identity = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
                wish = f"{signature.key}.{name}" if name in taken else name
                self._by_tensor.setdefault(identity, wish)
                if earlier.get(identity, wish) != name:
                    changes[name] = earlier.get(identity, wish)
        return changes


def _serializable(program: Any) -> Any:
    """`program` without what PyTorch would pickle or refuse to save."""
    program = copy.copy(program)
    program._example_inputs = None
    root, *others = program.module_call_graph
    specs = {it: plain(getattr(root.signature, it)) for it in ("in_spec", "out_spec")}
    program._module_call_graph = [
        replace(root, signature=replace(root.signature, **specs)),
        *others,
    ]
    return program
