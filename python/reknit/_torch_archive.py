"""Writes exported programs as one `.pt2` file, with notes for the compiler beside them."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export.pt2_archive._package import package_pt2
from torch.utils import _pytree as pytree

from reknit._files import StrPath, replacing
from reknit._models import Signature, failures_of


def write(signatures: Sequence[Signature], path: StrPath) -> None:
    programs, notes, names = {}, {}, _WeightNames()
    for at, signature in enumerate(signatures):
        # `torch.export.load` looks for "model". The names sort as the signatures do.
        name = f"model_{at:04}" if at else "model"
        programs[name] = _serializable(signature.traced.source)
        note = {
            "key": signature.key,
            "inputs": signature.ports("input"),
            "outputs": signature.ports("output"),
            "weight_names": names.changes(signature),
        }
        notes[f"reknit/{name}.json"] = json.dumps(note)
    with replacing(path) as file, failures_of("torch"):
        package_pt2(file, exported_programs=programs, extra_files=notes)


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
    specs = {it: _plain(getattr(root.signature, it)) for it in ("in_spec", "out_spec")}
    program._module_call_graph = [
        replace(root, signature=replace(root.signature, **specs)),
        *others,
    ]
    return program


def _plain(structure: Any) -> Any:
    """With a tuple for each class, since one such as a user's named tuple cannot be saved."""
    if structure.is_leaf():
        return structure
    children = [_plain(it) for it in structure.children()]
    if structure.type in (tuple, list, dict):
        return pytree.TreeSpec(structure.type, structure.context, children)
    return pytree.TreeSpec(tuple, None, children)
