"""A model of Hugging Face's, with shapes in place of its weights. The compiler reads those."""

import copy
import hashlib
import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from reknit._errors import ExportError
from reknit._files import StrPath

_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "model*.safetensors"]
_ROWS = 4096


class Pretrained:
    def __init__(self, name: StrPath) -> None:
        self.folder = _folder(name)
        config = transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        self.kind: str = config.model_type
        if config.is_encoder_decoder:
            raise self.refusal("it has an encoder; convert its two halves as `reknit.Entry`s")
        if getattr(config, "is_decoder", False):
            raise self.refusal("it is an encoder that was made to decode")
        if getattr(config, "quantization_config", None):
            raise self.refusal("its checkpoint is quantized already; take the one in floats")
        with torch.nn.modules.module.register_module_parameter_registration_hook(_emptied):
            self.model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
            ).eval()
        self._saved = _saved_names(self.folder)
        self._untie_what_differs()

    def _untie_what_differs(self) -> None:
        """As the library does, if a checkpoint's copies of a tied weight are not alike."""
        first: dict[int, str] = {}
        for name, tensor in list(self.model.named_parameters(remove_duplicate=False)):
            if name in self._saved and (other := first.setdefault(id(tensor), name)) != name:
                if _digest(self._saved[name], name) != _digest(self._saved[other], other):
                    layer, _, own = name.rpartition(".")
                    setattr(self.model.get_submodule(layer), own, copy.deepcopy(tensor))

    def refusal(self, reason: str) -> ExportError:
        return ExportError(f"this `{self.kind}` model does not convert: {reason}")

    @cached_property
    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def checked_tokenizer(self, user: str) -> Any:
        """Its added tokens may lie beyond the table, as those for images do in a model for text."""
        if not self.tokenizer("a", add_special_tokens=False).input_ids:
            raise self.refusal(f"its folder has no tokenizer, which {user} needs")
        if (size := self.tokenizer.vocab_size) > self.vocabulary:
            raise self.refusal(f"its tokenizer has {size} tokens, and its table {self.vocabulary}")
        return self.tokenizer

    @property
    def vocabulary(self) -> int:
        return len(self.model.get_input_embeddings().weight)

    @cached_property
    def generation(self) -> Any:
        if (self.folder / "generation_config.json").exists():
            return transformers.GenerationConfig.from_pretrained(self.folder)
        return self.model.generation_config

    @cached_property
    def names_in_checkpoint(self) -> dict[str, str]:
        """A checkpoint has one name of a tied weight, and may have an older name, or no head."""
        state, prefix = self.model.state_dict(keep_vars=True), f"{self.model.base_model_prefix}."
        saved: dict[int, str] = {}
        for name, tensor in [*state.items(), *revert_weight_conversion(self.model, state).items()]:
            for spelling in self._saved.keys() & {name, name.removeprefix(prefix)}:
                saved.setdefault(id(tensor), spelling)
        if missing := [name for name, tensor in state.items() if id(tensor) not in saved]:
            raise self.refusal(f"it has experts, or else its checkpoint lacks `{missing[0]}`")
        return {name: saved[id(tensor)] for name, tensor in state.items()}

    @cached_property
    def ignored_in_checkpoint(self) -> list[str]:
        """Copies of tied weights, and the buffers that older releases of the library saved."""
        patterns = [
            r"rotary_emb\.inv_freq$",
            *(self.model._keys_to_ignore_on_load_unexpected or ()),
        ]
        own = {*self.names_in_checkpoint, *dict(self.model.named_buffers())}
        return sorted(
            it for it in self._saved if it in own or any(re.search(one, it) for one in patterns)
        )


def _folder(name: StrPath) -> Path:
    if os.path.isdir(name):
        return Path(name)
    if isinstance(name, os.PathLike) or name.startswith((".", "/", "~")):
        raise ExportError(f"{name} is not a folder")
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=_FILES))


def _emptied(_module: Any, _name: str, parameter: Any) -> Any:
    """Its memory has not been touched yet. Buffers keep their values, as no checkpoint has them."""
    if parameter.is_meta:
        return None
    return torch.nn.Parameter(torch.empty_like(parameter, device="meta"), requires_grad=False)


def _digest(path: Path, name: str) -> bytes:
    """Of a saved tensor, of which only a part is in memory at a time."""
    with safetensors.safe_open(path, "pt") as file:
        tensor, digest = file.get_slice(name), hashlib.sha1(usedforsecurity=False)
        for row in range(0, tensor.get_shape()[0], _ROWS):
            digest.update(tensor[row : row + _ROWS].float().numpy())
    return digest.digest()


def _saved_names(folder: Path) -> dict[str, Path]:
    """Each with its file."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        with safetensors.safe_open(single, "numpy") as file:
            return dict.fromkeys(file.keys(), single)
    if index.exists():
        return {
            name: folder / it for name, it in json.loads(index.read_bytes())["weight_map"].items()
        }
    raise ExportError(f"{folder} has no `model.safetensors`; `save_pretrained` writes one")
