"""A cheap way to the graph of `torch.export`: one call on hollow tensors, with each op noted.

It does only what is plainly sound, which is the most of models. Where it gives up, as on control
flow, on a value that is read or on a buffer that is replaced, `torch.export` takes over.
"""

import builtins
import contextlib
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from reknit import _torch_marks
from reknit import _torch_schema as schema
from reknit._torch_hollow import Form, Hollow, Written, each, results_of
from reknit._torch_schema import Json

FOREIGN_FILES = (
    os.path.dirname(torch.__file__) + os.sep,
    contextlib.__file__,
    _torch_marks.__file__,
    "<string>",
    "<eval_with_key>",
)
"""No line of these tells where in the model an op is."""

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_POSITIONAL, _KEYWORD = 1, 2


@dataclass(frozen=True)
class Recording:
    """An `ExportedProgram`, ready to be saved."""

    program: Json
    state_dict: Mapping[str, Any]
    constants: Mapping[str, Any]
    results: Any
    """What `forward` returned, with hollow tensors."""


def record(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording | None:
    """None if it gives up. The caller has to put back the attributes of `module`."""
    try:
        return record_or_raise(module, args, kwargs)
    except Exception:  # If the model itself is at fault, `torch.export` will say so.
        return None


def record_or_raise(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
    recorder = _Recorder(module)
    recording = recorder.run(args, kwargs)
    if recorder.failure:
        raise recorder.failure
    return recording


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.failure: Exception | None = None
        """The model may have caught the error, and gone on in a way that a real call would not."""
        self._module = module
        self._layers = {id(it): _layer(path, it) for path, it in module.named_modules()}
        self._names: Counter[str] = Counter()
        self._forms: dict[str, Json] = {}
        self._metas: dict[Form, Json] = {}
        self._nodes: list[Json] = []
        self._placeholders: list[tuple[Json, Json]] = []
        self._state_dict: dict[str, Any] = {}
        self._constants: dict[str, Any] = {}
        self._stand_ins: dict[int, Hollow] = {}
        """For each real tensor in those two, by its identity."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or else PyTorch would import its compiler, which takes seconds."""
        return False

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        weights = list(self._replace_weights())
        leaves, in_spec = pytree.tree_flatten((tuple(args), dict(kwargs)))
        inputs = [self._input(it) for it in leaves]
        args, kwargs = in_spec.unflatten(inputs)
        # Libraries leave out their branches on the data if they are told of an export.
        exporting = patch.multiple(torch.compiler, _is_compiling_flag=True, _is_exporting_flag=True)
        # `torch.cond` compiles its branches, and Dynamo would remember a failure here.
        not_compiling = patch.object(torch, "compile", self._refuse_to_compile)
        # Below autograd, an op such as `linear` arrives whole.
        with exporting, not_compiling, torch._C._AutoDispatchBelowAutograd(), self:
            results = self._module(*args, **kwargs)
        if any(held.get(name) is not hollow for held, name, hollow in weights):
            raise TypeError("the model has replaced a weight")

        leaves, out_spec = pytree.tree_flatten(results)
        outputs = [self._argument(self._hollow(it)) for it in leaves]
        placeholders = self._placeholders + [self._input_placeholder(it) for it in inputs]
        graph = {
            "inputs": [it for it, _ in placeholders],
            "outputs": outputs,
            "nodes": self._nodes,
            "tensor_values": self._forms,
        }
        signature = {
            "input_specs": [it for _, it in placeholders],
            "output_specs": [{"user_output": {"arg": it}} for it in outputs],
        }
        program = schema.program(graph, signature, in_spec, out_spec)
        return Recording(program, self._state_dict, self._constants, results)

    def _refuse_to_compile(self, *_args: Any, **_kwargs: Any) -> None:
        self.failure = TypeError("the model calls `torch.compile`")
        raise self.failure

    def _replace_weights(self) -> Iterator[tuple[dict[str, Any], str, Hollow]]:
        """Gives each stand-in, after the dictionary and the key that it is now under."""
        layers = list(self._module.named_modules(remove_duplicate=False))
        held = [
            (kind, path, layer, tensors, name, real)
            for kind in ("parameter", "buffer")
            for path, layer in layers
            for tensors in [getattr(layer, f"_{kind}s")]
            for name, real in tensors.items()
            if real is not None
        ]
        for kind, path, layer, tensors, name, real in held:
            is_saved = name not in layer._non_persistent_buffers_set
            key = f"{path}.{name}" if path else name
            details = {f"{kind}_name": key} | ({"persistent": is_saved} if kind == "buffer" else {})
            (self._state_dict if is_saved else self._constants)[key] = real
            tensors[name] = self._stand_in(real, f"{kind[0]}_{key}", kind, details)
            tensors[name]._is_param = kind == "parameter"
            yield tensors, name, tensors[name]

    def _stand_in(self, real: Any, wish: str, kind: str, details: Json) -> Hollow:
        """Makes `real` a placeholder of the graph. Tied weights have one stand-in."""
        is_placed = real.is_cpu or real.is_meta and kind == "parameter"
        if type(real) not in (torch.Tensor, torch.nn.Parameter) or not is_placed:
            raise TypeError("a weight is no plain tensor on the CPU")
        hollow = self._define(Form.of(real), wish, is_constant=kind == "tensor_constant")
        spec = {kind: {"arg": {"name": hollow.node}, **details}}
        self._placeholders.append((self._argument(hollow), spec))
        return self._stand_ins.setdefault(id(real), hollow)

    def _hollow(self, value: Any) -> Any:
        """A real tensor that is not a weight, such as a plain attribute, becomes a constant."""
        if isinstance(value, Hollow) or not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._stand_ins:
            key = f"lifted_tensor_{len(self._constants)}"
            self._constants[key] = value
            self._stand_in(value, f"c_{key}", "tensor_constant", {"tensor_constant_name": key})
        return self._stand_ins[id(value)]

    def _input(self, leaf: Any) -> Any:
        return self._define(Form.of(leaf), "input") if isinstance(leaf, torch.Tensor) else leaf

    def _input_placeholder(self, leaf: Any) -> tuple[Json, Json]:
        argument = self._argument(leaf)
        if isinstance(leaf, Hollow):
            return argument, {"user_input": {"arg": argument}}
        return argument, {"constant_input": {"name": self._name("input"), "value": argument}}

    def _name(self, wish: str) -> str:
        """As `torch.fx` names nodes, since a recipe may choose an op by that."""
        name = wish = re.sub(r"\W", "_", wish)
        while name in self._names or hasattr(builtins, name):
            self._names[wish] += 1
            name = f"{wish}_{self._names[wish]}"
        self._names.setdefault(name, 0)
        return name

    def _define(self, form: Form, wish: str, *, is_constant: bool = False) -> Hollow:
        hollow = Hollow.make(form, self._name(wish), is_constant=is_constant)
        if form not in self._metas:
            self._metas[form] = schema.tensor_meta(hollow)
        self._forms[hollow.node] = self._metas[form]
        return hollow

    def _argument(self, value: Any) -> Json:
        return schema.argument(value, self._name_of)

    def _name_of(self, tensor: Hollow) -> str:
        if self._forms.get(tensor.node) is not self._metas.get(tensor.form):
            raise TypeError("the model has kept a tensor from another trace")
        return tensor.node

    def __torch_dispatch__(
        self, op: Any, _types: Any, args: Sequence[Any] = (), kwargs: Json | None = None
    ) -> Any:
        try:
            kwargs = {name: each(self._hollow, it) for name, it in (kwargs or {}).items()}
            # `torch.tensor` hands its new tensor to this op. Each call must get one of its own.
            if op is torch.ops.aten.lift_fresh.default:
                op = torch.ops.aten.lift_fresh_copy.default
            return self._call(op, each(self._hollow, args), kwargs)
        except Exception as error:
            self.failure = error
            raise

    def _call(self, op: Any, args: Sequence[Any], kwargs: Json) -> Any:
        declared, results = op._schema, results_of(op, args, kwargs)
        given = [(it.name, arg, _POSITIONAL) for it, arg in zip(declared.arguments, args)]  # noqa: B905
        given += [(name, arg, _KEYWORD) for name, arg in kwargs.items()]
        is_constant = any(
            getattr(it, "is_constant", False) for it in (*args[:1], kwargs.get("out"))
        )
        if declared.is_mutable and (is_constant or not isinstance(results, Written)):
            raise TypeError(f"{op} changes a constant, or a tensor that it does not return")
        wish = "getitem" if type(results) in (list, tuple) else op.overloadpacket.__name__
        may_alias = any(it.alias_info for it in declared.returns)

        def written(result: Written) -> Any:
            return args[result.place] if isinstance(result.place, int) else kwargs[result.place]

        def define(result: Form | Written | None) -> Hollow | None:
            form = written(result).form if isinstance(result, Written) else result
            return form and self._define(form, wish, is_constant=is_constant and may_alias)

        defined = each(define, results)
        outputs = defined if isinstance(defined, tuple) else [defined]
        inputs = [{"name": n, "arg": self._argument(arg), "kind": kind} for n, arg, kind in given]
        self._nodes.append(
            {
                "target": f"torch.ops.{op}",
                "inputs": inputs,
                "outputs": [self._argument(it) for it in outputs],
                "metadata": self._place(sys._getframe(2)),
            }
        )
        return written(results) if isinstance(results, Written) else defined

    def _place(self, innermost: FrameType) -> Json:
        """The lines and the modules that are running, the outermost first."""
        lines, layers = [], []
        frame: FrameType | None = innermost
        while frame and (code := frame.f_code) is not _Recorder.run.__code__:
            if code is _MODULE_CALL:
                layers.append(self._layers.get(id(frame.f_locals["self"])))
            elif not code.co_filename.startswith(FOREIGN_FILES):
                lines.append(f'File "{code.co_filename}", line {frame.f_lineno}, in {code.co_name}')
            frame = frame.f_back
        return {
            "stack_trace": "\n".join(reversed(lines)),
            "nn_module_stack": ";".join(filter(None, reversed(layers))),
        }


def _layer(path: str, module: Any) -> str:
    return f"L__self__{path},{path},{type(module).__module__}.{type(module).__qualname__}"
