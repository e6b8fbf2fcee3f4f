"""Calls a PyTorch module so that nothing is left of the call: in the module, or in its inputs."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from reknit._arrays import can_save

# `forward` may change these in place, as it may a cache or a list of earlier results.
_CONTAINERS = (dict, list)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


@contextmanager
def undisturbed(module: Any, *, copies_tensors: bool) -> Iterator[None]:
    """Afterwards all attributes are as before, and with `copies_tensors` all that tensors hold."""
    with ExitStack() as restoring, torch.no_grad(), torch.random.fork_rng(devices=[]):
        tensors: dict[int, Any] = {}
        for attributes in map(vars, module.modules()):
            held = [it for it in attributes.values() if type(it) in _CONTAINERS]
            for container in (attributes, *held):
                restoring.callback(_refill, container, copy.copy(container))
                values = container.values() if isinstance(container, dict) else container
                tensors |= {id(it): it for it in values if isinstance(it, torch.Tensor)}
        for tensor in tensors.values() if copies_tensors else ():
            restoring.callback(setattr, tensor, "data", tensor.data)
            tensor.data = tensor.data.clone()
        # This path of transformers gives zeros at padded positions, which a trace does not.
        restoring.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        # A GPU would round the products of a convolution to fewer bits.
        restoring.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        yield


@dataclass(frozen=True)
class Trial:
    module: Any
    call_with: Callable[[Sequence[Any]], Any]
    """Gives the positional and the keyword arguments for some inputs."""

    def calls(self, inputs: Sequence[Any], count: int) -> list[list[Any]]:
        with undisturbed(self.module, copies_tensors=True):
            return [self._call(inputs) for _ in range(count)]

    def _call(self, inputs: Sequence[Any]) -> list[Any]:
        args, kwargs = self.call_with([it.clone() for it in inputs])
        leaves = pytree.tree_leaves(self.module(*args, **kwargs))
        return [torch.as_tensor(it).clone() for it in leaves if not isinstance(it, str | None)]

    def layers(self, inputs: Sequence[Any]) -> list[tuple[str, Any]]:
        results = []

        def record(name: str, _module: Any, _args: Any, result: Any) -> None:
            for leaf in pytree.tree_leaves(result):
                if isinstance(leaf, torch.Tensor) and can_save(leaf):
                    return results.append((name, leaf.clone()))

        with ExitStack() as hooks:
            for name, layer in self.module.named_modules():
                if name:
                    hooks.enter_context(layer.register_forward_hook(partial(record, name)))
            self.calls(inputs, 1)
        return results
