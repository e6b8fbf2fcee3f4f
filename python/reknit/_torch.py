import copy
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, SymIntArgument
from torch.utils import _pytree as pytree

from reknit._arrays import is_array, resized
from reknit._entry import Entry
from reknit._errors import ExportError
from reknit._signature import Inputs, Path, as_arguments, names_of, parameters_of, step_of
from reknit._torch_marks import without_marks
from reknit._torch_recorder import record
from reknit._torch_trial import Trial, undisturbed
from reknit._traced import LEAST_TRACED_SIZE, Traced, Weight


def flatten(tree: Any) -> tuple[list[tuple[Path, Any]], Callable[[Sequence[Any]], Any]]:
    leaves, structure = pytree.tree_flatten_with_path(tree)
    return [(tuple(map(step_of, path)), leaf) for path, leaf in leaves], structure.unflatten


def trace(entry: Entry) -> Traced:
    if isinstance(entry.model, torch.export.ExportedProgram):
        return _of_program(entry)
    module = _as_module(entry.model)
    _refuse_training(module)
    inputs = _inputs(parameters_of(module.forward), entry)
    # Each input gets a tensor of its own, since PyTorch takes one that comes twice for one input.
    examples = []
    for example, axes in zip(inputs.examples, inputs.axes, strict=True):
        sizes = {axis: max(example.shape[axis], LEAST_TRACED_SIZE) for axis in axes}
        examples.append(resized(example, sizes).clone(memory_format=torch.contiguous_format))
    trial, weights = Trial(module, inputs.call_with), _weights(module.state_dict(keep_vars=True))
    if not any(inputs.axes):
        with undisturbed(module, copies_tensors=False), without_marks():
            recording = record(module, *inputs.call_with(examples))
        if recording:
            leaves, structure = pytree.tree_flatten(recording.results)
            outputs = _names_of_outputs(structure, leaves)
            return Traced(recording, inputs, outputs, weights, trial.calls, trial.layers)
    try:
        with undisturbed(module, copies_tensors=False), without_marks():
            program = import_module("reknit._torch_export").export(module, inputs, examples)
    except Exception:
        _require_success(trial, examples)
        raise
    outputs, excluded = _output_names(program), _excluded_sizes(program, inputs)
    return Traced(program, inputs, outputs, weights, trial.calls, trial.layers, excluded)


def _require_success(trial: Trial, examples: Sequence[Any]) -> None:
    """A fault of the model itself is far easier to read without the tracer around it."""
    try:
        trial.calls(examples, 1)
    except Exception as error:
        raise ExportError(f"the model fails on its example: {error}") from error


def _as_module(model: Any) -> Any:
    """For a method, a module with that `forward`, and with the very weights of the method's own."""
    if isinstance(model, torch.nn.Module):
        return model
    module = copy.copy(model.__self__)
    module.forward = model
    return module


def _refuse_training(module: Any) -> None:
    # The mode of an exported graph is fixed within it, and it refuses `eval()`.
    for part in module.modules():
        is_exported = isinstance(part, torch.fx.GraphModule) or type(part) is torch.nn.Module
        if part.training and not is_exported and not part.__module__.startswith("torch.export"):
            raise ExportError("the model is in training mode: call `model.eval()` first")


def _inputs(parameters: Sequence[str], entry: Entry) -> Inputs:
    given = entry.example_kwargs or {}
    kwargs = {name: given[name] for name in parameters if name in given} | dict(given)
    call = pytree.tree_map(_as_tensor, (as_arguments(entry.example_inputs), kwargs))
    return Inputs(flatten, parameters, call[0], call[1], entry.dynamic)


def _as_tensor(leaf: Any) -> Any:
    return torch.as_tensor(leaf).detach() if is_array(leaf) else leaf


def _placeholders(program: Any) -> list[tuple[Any, Any]]:
    """Each leaf of the program's arguments: how the signature lists it, and its traced value."""
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    pairs = zip(program.graph_signature.input_specs, nodes, strict=True)
    return [
        (spec.arg, node.meta["val"]) for spec, node in pairs if spec.kind == InputKind.USER_INPUT
    ]


def _of_program(entry: Entry) -> Traced:
    program = entry.model
    if entry.dynamic:
        raise ExportError(
            "an `ExportedProgram` has its sizes already: give `dynamic` with a module"
        )
    example = program.example_inputs
    if entry.example_inputs is not None or entry.example_kwargs is not None:
        example = as_arguments(entry.example_inputs), entry.example_kwargs or {}
    placeholders, structure = _placeholders(program), program.call_spec.in_spec
    leaves = [value for _, value in placeholders]
    if example is not None:
        keys = structure.unflatten(leaves)[1]
        leaves = structure.flatten_up_to((tuple(example[0]), {it: example[1][it] for it in keys}))
    # A dynamic integer is an input of the file, and so a tensor.
    numbers = {at for at, (spec, _) in enumerate(placeholders) if isinstance(spec, SymIntArgument)}
    leaves = [
        torch.tensor(int(it)) if at in numbers else _as_tensor(it) for at, it in enumerate(leaves)
    ]
    parameters = program.module_call_graph[0].signature.forward_arg_names or []
    args, kwargs = structure.unflatten(leaves)
    inputs = Inputs(flatten, parameters, args, kwargs, None)

    def call_with(values: Sequence[Any]) -> Any:
        leaves = pytree.tree_leaves(inputs.call_with(values))
        return structure.unflatten(
            [int(it) if at in numbers else it for at, it in enumerate(leaves)]
        )

    def calls(values: Sequence[Any], count: int) -> list[list[Any]]:
        return Trial(program.module(), call_with).calls(values, count)

    outputs, weights = _output_names(program), _weights(program.state_dict)
    return Traced(program, inputs, outputs, weights, None if example is None else calls)


def _weights(state: Mapping[str, Any]) -> list[Weight]:
    return [Weight(it, it, name) for name, it in state.items() if isinstance(it, torch.Tensor)]


def _output_names(program: Any) -> list[str]:
    specs = [
        it.arg for it in program.graph_signature.output_specs if it.kind == OutputKind.USER_OUTPUT
    ]
    leaves = [it.value if isinstance(it, ConstantArgument) else it for it in specs]
    return _names_of_outputs(program.call_spec.out_spec, leaves)


def _names_of_outputs(structure: Any, leaves: Sequence[Any]) -> list[str]:
    pairs = zip(_paths(structure), leaves, strict=True)
    return names_of([path for path, leaf in pairs if not isinstance(leaf, str | None)], "output")


def _paths(structure: Any) -> list[Path]:
    if structure.is_leaf():
        return [()]
    children = structure.children()
    keys = getattr(structure.context, "_fields", structure.context)
    # A dataclass lists its fields, and then those that are None.
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    has_keys = isinstance(keys, list | tuple) and len(keys) == len(children)
    steps: Sequence[str | int] = [str(it) for it in keys] if has_keys else range(len(children))
    return [
        (step, *it) for step, child in zip(steps, children, strict=True) for it in _paths(child)
    ]


def _excluded_sizes(program: Any, inputs: Inputs) -> dict[str, list[int]]:
    """The trace bounds a size at each branch on it, and where the model would fail."""
    excluded: dict[str, list[int]] = {}
    tensors = [value for _, value in _placeholders(program) if isinstance(value, torch.Tensor)]
    for tensor, axes in zip(tensors, inputs.axes, strict=True):
        for axis, label in axes.items():
            size = tensor.shape[axis].node
            bounds = size.shape_env.bound_sympy(size.expr)
            outside = (it for it in (bounds.lower - 1, bounds.upper + 1) if it < 2**31)
            excluded.setdefault(label, []).extend(int(it) for it in outside if it > 0)
    return excluded
