import os
from collections.abc import Sequence
from typing import Any

import torch
from litert_torch._convert import core, signature
from litert_torch.backend import export

from reknit._errors import ExportError
from reknit._graph import Constant, Graph


def lower(model: Any, inputs: Sequence[Any]) -> Graph:
    if any(module.training for module in model.modules()):
        raise ExportError("the model is in training mode: call `model.eval()` first")
    os.environ.setdefault("LITERT_TORCH_SHOW_PROGRESS", "n")
    examples = torch.utils._pytree.tree_map(torch.as_tensor, tuple(inputs))
    program = core.export_torch_signature(signature.Signature("main", model, examples, {}))
    written = program.graph_signature
    for name in (*written.buffers_to_mutate.values(), *written.parameters_to_mutate.values()):
        raise ExportError(
            f"`forward` changes `{name}`, which would be the same again at each call:"
            " take it as an input, and return its new value"
        )
    program = core._run_convert_passes(program)
    lowered = export.exported_program_to_mlir(program, inline_constants=False)
    names = _saved_names(model)
    constants = {
        at: Constant(_bytes_of(lowered.state_dict[spec.name]), names.get(spec.name))
        for at, spec in enumerate(it.input_spec for it in lowered.input_signature)
        if spec.is_parameter
    }
    text = lowered.get_text(enable_debug_info=True, large_elements_limit=None)
    return Graph(text, constants, other_names=list(names))


def _saved_names(model: Any) -> dict[str, str]:
    """Leads from each name of a tied weight to the first, which is the one that is saved."""
    first: dict[int, str] = {}
    state = model.state_dict(keep_vars=True)
    return {name: first.setdefault(id(tensor), name) for name, tensor in state.items()}


def _bytes_of(tensor: Any) -> memoryview:
    return memoryview(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
