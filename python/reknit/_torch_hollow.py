"""Tensors with a shape and no values, and what ops give for them.

No value exists while a model runs on these, so a trace cannot bake in a branch on the data, nor a
size that comes from it. Whatever would need a value raises an error.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from reknit._torch_recurrent import RECURRENCES, empty_results


class Form(NamedTuple):
    """All that there is to know of a hollow tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: Any

    @staticmethod
    def of(tensor: Any) -> "Form":
        if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
            raise TypeError("a tensor is sparse, or has a conjugation or negation pending")
        return Form(tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype)

    def on_meta(self) -> Any:
        reach = sum(max(size - 1, 0) * step for size, step in zip(self[0], self[1], strict=True))
        storage = torch.empty(self.offset + reach + 1, dtype=self.dtype, device="meta")
        return storage.as_strided(self.shape, self.strides, self.offset)


class Hollow(torch.Tensor):  # type: ignore[misc]
    """Unlike a tensor on the `meta` device it claims to be on the CPU, as the real one is."""

    form: Form
    node: str
    """Its name in the graph."""
    is_constant: bool
    """Whether it may lie in the memory of a real tensor that is no weight."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise RuntimeError("the model has kept a tensor from its trace, which holds no values")

    @staticmethod
    def make(form: Form, node: str, *, is_constant: bool = False) -> "Hollow":
        hollow: Hollow = torch.Tensor._make_wrapper_subclass(
            Hollow, form.shape, form.strides, form.offset, dtype=form.dtype, device="cpu"
        )
        torch._C._set_throw_on_mutable_data_ptr(hollow)
        hollow.form, hollow.node, hollow.is_constant = form, node, is_constant
        return hollow

    @property
    def data(self) -> Any:
        """It cannot be assigned, since no op would show that."""
        return self.detach()


@dataclass(frozen=True)
class Written:
    """The result of an in-place op: the argument with this position or keyword."""

    place: int | str


Results = Form | Written | None | list["Results"] | tuple["Results", ...]

# Layers repeat, and PyTorch works most shapes out in Python, which is what makes a trace slow.
_KNOWN: dict[Hashable, Results] = {}
_MAX_KNOWN = 100_000


def results_of(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Results:
    """What `op` gives for these arguments, whose tensors are hollow."""
    key = op, _key(args), tuple(kwargs), _key(list(kwargs.values())), torch.get_default_dtype()
    if key not in _KNOWN:
        if len(_KNOWN) >= _MAX_KNOWN:
            _KNOWN.clear()
        _KNOWN[key] = _infer(op, args, kwargs)
    return _KNOWN[key]


def _key(value: Any) -> Any:
    if isinstance(value, Hollow):
        return value.form
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    # The type tells 1 from 1.0 and from True.
    return type(value), value


def each(change: Callable[[Any], Any], value: Any) -> Any:
    """`value`, or each item of it if it is a list or a tuple, changed."""
    if type(value) in (list, tuple):
        return type(value)(each(change, it) for it in value)
    return change(value)


def _on_meta(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("meta")
    return value.form.on_meta() if isinstance(value, Hollow) else value


def _infer(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Results:
    given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    metas = {place: each(_on_meta, value) for place, value in given.items()}
    run = empty_results if op in RECURRENCES else op
    results = run(*(metas[at] for at in range(len(args))), **{it: metas[it] for it in kwargs})
    places = {id(metas[it]): it for it, value in given.items() if isinstance(value, Hollow)}
    if any(Form.of(metas[it]) != given[it].form for it in places.values()):
        raise TypeError(f"{op} changes the shape of its argument")

    def describe(result: Any) -> Results:
        if result is None:
            return None
        if not (isinstance(result, torch.Tensor) and result.is_meta):
            raise TypeError(f"{op} gives a value")
        if op._schema.is_mutable and id(result) in places:
            return Written(places[id(result)])
        return Form.of(result)

    described: Results = each(describe, results)
    return described
