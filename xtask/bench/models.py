"""Exports the benchmark's models, with random weights: `models.py FOLDER`.

Each gets a folder with `model.mlir`, the same as `graph.mlir` and `weights.safetensors`, inputs,
samples, and the time that the export took. PyTorch's also get `model.pt2` and `model.onnx`.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import reknit
import timm
import torch
import transformers
from jax_models import Cnn, DeepDecoder, Vit
from litert_converter.mlir._mlir_libs import converter_api_ext
from litert_torch._convert import core, signature
from litert_torch.backend import export

RANDOM = np.random.default_rng(0)
SAMPLES = 8


@dataclass
class Model:
    function: Any
    sample: Callable[[], Any]
    params: Any = None


def images(*shape: int) -> Callable[[], Any]:
    return lambda: RANDOM.normal(size=shape).astype(np.float32)


def tokens(length: int, vocabulary: int) -> Callable[[], Any]:
    return lambda: RANDOM.integers(1, vocabulary, (1, length), np.int32)


def from_torch(module: Any, sample: Callable[[], Any]) -> Model:
    """No bias stays at 0 and no scale at 1, as those would be written as one number."""
    for tensor in module.state_dict().values():
        if tensor.ndim == 1:
            tensor += torch.rand_like(tensor) / 10
    return Model(module.eval(), sample)


def from_flax(module: nn.Module, sample: Callable[[], Any]) -> Model:
    def draw(path: Any, leaf: Any) -> Any:
        if path[-1].key in ("scale", "var"):
            return RANDOM.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        spread = 0.1 if leaf.ndim == 1 else (leaf.shape[-1] / leaf.size) ** 0.5
        return RANDOM.normal(0, spread, leaf.shape).astype(np.float32)

    shapes = jax.eval_shape(module.init, jax.random.key(0), sample())
    return Model(module.apply, sample, jax.tree.map_with_path(draw, shapes))


def minilm() -> Model:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return from_torch(transformers.BertModel(config, add_pooling_layer=False), tokens(128, 30000))


def distilgpt2() -> Model:
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    return from_torch(transformers.GPT2LMHeadModel(config), tokens(64, 50000))


MODELS: dict[str, Callable[[], Model]] = {
    "torch_resnet18": lambda: from_torch(timm.create_model("resnet18"), images(1, 3, 224, 224)),
    "torch_minilm": minilm,
    "torch_distilgpt2": distilgpt2,
    "jax_cnn": lambda: from_flax(Cnn(), images(1, 128, 128, 3)),
    "jax_vit": lambda: from_flax(Vit(), images(1, 224, 224, 3)),
    "jax_deep": lambda: from_flax(DeepDecoder(), tokens(16, DeepDecoder.vocabulary)),
}


def as_stablehlo(module: Any, example: Any) -> str:
    """The stock converter reads only what litert-torch writes, so both converters get that."""
    call = signature.Signature("main", module, (torch.as_tensor(example),), {})
    program = core._run_convert_passes(core.export_torch_signature(call))
    lowered = export.exported_program_to_mlir(program)
    converter_api_ext.set_signature(
        lowered.module.operation,
        signature_name="serving_default",
        input_names=["input_0"],
        output_names=[f"output_{at}" for at in range(len(lowered.output_signature))],
    )
    return str(lowered.get_text(enable_debug_info=True, large_elements_limit=None))


def write(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    x, params, weights = model.sample(), model.params, folder / "weights.safetensors"
    reknit.export(model.function, x, folder / "graph.mlir", params=params, weights=weights)
    start = time.perf_counter()
    if params is None:
        (folder / "model.mlir").write_text(as_stablehlo(model.function, x))
    else:
        reknit.export(model.function, x, folder / "model.mlir", params=params)
    seconds = time.perf_counter() - start
    if params is None:
        reknit.export(model.function, x, folder / "model.pt2")
        example, path = (torch.as_tensor(x),), folder / "model.onnx"
        torch.onnx.export(model.function, example, path, external_data=False, verbose=False)
    np.savez(folder / "inputs.npz", input_0=x)
    np.savez(folder / "calibration.npz", input_0=[model.sample() for _ in range(SAMPLES)])
    options = {"model_origin_framework": "PYTORCH" if params is None else "JAX"}
    meta = {"export_seconds": seconds, "converter_options": options}
    (folder / "meta.json").write_text(json.dumps(meta))


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, make in MODELS.items():
        if not Path(sys.argv[1], name, "meta.json").exists():
            print(f"exporting {name}", file=sys.stderr)
            with redirect_stdout(sys.stderr):
                write(make(), Path(sys.argv[1], name))
