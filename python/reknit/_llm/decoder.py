"""The signatures that LiteRT-LM calls, each traced from the model's own `forward`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import transformers

from reknit._entry import Entry
from reknit._llm import attention
from reknit._llm.attention import HIDDEN, KEY_AXIS, VALUE_AXIS, Attention, Layer
from reknit._llm.pretrained import Pretrained
from reknit._models import Signature
from reknit._signature import Inputs
from reknit._torch import flatten
from reknit._torch_recorder import Recording, record_or_raise
from reknit._torch_trial import undisturbed
from reknit._traced import Traced

Tensors = dict[str, Any]

AXES = {"k": KEY_AXIS, "v": VALUE_AXIS}


class Decoder:
    def __init__(self, pretrained: Pretrained, context: int) -> None:
        self._pretrained, self._model, self.context = pretrained, pretrained.model, context
        self._config = self._model.config.get_text_config(decoder=True)
        most = getattr(self._config, "max_position_embeddings", None) or context
        if context > most:
            raise pretrained.refusal(f"it has {most} positions, and `context` is {context}")
        self._config._attn_implementation = attention.NAME
        first = self._record(lambda tokens: self._from_start(tokens)[1], {"tokens": _tokens(1)})
        self.caches: dict[str, list[int]] = {}
        """The shape of each, by its name."""
        for name, tensor in first.results.items():
            self.caches[name] = list(tensor.shape)
            self.caches[name][axis_of(name)] = context

    def prefill(self, length: int) -> Signature:
        def step(**inputs: Any) -> Tensors:
            return self._forward(**inputs)[1]

        return self._signature(f"prefill_{length}", step, self._inputs(length))

    def decode(self) -> Signature:
        def step(**inputs: Any) -> Tensors:
            logits, caches = self._forward(**inputs)
            return {"logits": logits, **caches}

        return self._signature("decode", step, self._inputs(1))

    def probe(self, windows: Sequence[Any], *, is_stand_in: bool = False) -> Signature:
        """The entry that the compiler calibrates on, and measures the drift by."""

        def predict(tokens: Any) -> Tensors:
            logits = self._from_start(tokens[:, :-1])[0]
            scores = logits.log_softmax(-1).gather(-1, tokens[:, 1:, None].long())
            return {"scores": scores, "top": logits.argmax(-1)}

        samples = [{"tokens": it} for it in windows]
        marks = ["reknit.probe", "reknit.stand_in"] if is_stand_in else ["reknit.probe"]
        return self._signature("probe", predict, samples[0], samples, marks)

    def _inputs(self, length: int) -> Tensors:
        return {
            "tokens": _tokens(length),
            "input_pos": _tokens(length)[0],
            "mask": torch.empty(1, 1, length, self.context, device="meta"),
            **{name: torch.empty(shape, device="meta") for name, shape in self.caches.items()},
        }

    def _from_start(self, tokens: Any) -> tuple[Any, Tensors]:
        positions = torch.arange(tokens.shape[1])
        mask = torch.where(positions[:, None] >= positions, 0.0, HIDDEN)
        return self._forward(tokens, positions, mask[None, None])

    def _forward(
        self, tokens: Any, input_pos: Any, mask: Any, **caches: Any
    ) -> tuple[Any, Tensors]:
        """The logits and the new caches. The runtime fills a short prompt up with position 0."""
        names = [
            [f"kv_cache_{kind}_{at}" for kind in AXES]
            for at in range(self._config.num_hidden_layers)
        ]
        start = input_pos[:1]
        layers = [Layer(start, mask.shape[-1], *map(caches.get, pair)) for pair in names]
        own = Attention(input_pos, mask)
        takes = inspect.signature(self._model.forward).parameters
        given = {"cache" if "cache" in takes else "past_key_values": transformers.Cache(layers)}
        # Without a mask of padding, some models make one whose size hangs on the position. But one
        # that takes no positions might count them in the mask.
        if "position_ids" in takes:
            given["attention_mask"] = torch.ones(1, mask.shape[-1], dtype=torch.bool)
        output = self._model(tokens, position_ids=input_pos[None], use_cache=True, **given)
        updated = {
            name: tensor
            for pair, layer in zip(names, layers, strict=True)
            for name, tensor in zip(pair, (layer.keys, layer.values), strict=True)
            if tensor is not None
        }
        # A layer that kept another kind of state would forget it between two calls.
        if own.calls < len(layers) or not updated:
            raise NotImplementedError(
                f"only {own.calls} of its {len(layers)} layers use the library's interfaces for"
                " attention and for caches"
            )
        return output.logits, updated

    def _record(self, call: Callable[..., Tensors], inputs: Tensors) -> Recording:
        holder = _Holder(self._model, call)
        try:
            with undisturbed(holder, copies_tensors=False):
                return record_or_raise(holder, (), inputs)
        except NotImplementedError as error:
            raise self._pretrained.refusal(str(error)) from error
        except Exception as error:
            reason = f"it reads a tensor's value, or keeps more than keys and values ({error})"
            raise self._pretrained.refusal(reason) from error

    def _signature(
        self,
        key: str,
        call: Callable[..., Tensors],
        inputs: Tensors,
        samples: Sequence[Mapping[str, Any]] | None = None,
        marks: Sequence[str] = ("reknit.decoder",),
    ) -> Signature:
        recording, names = self._record(call, inputs), self._pretrained.names_in_checkpoint
        notes = {
            "weight_names": {f"model.{name}": saved for name, saved in names.items()},
            "ignored_weights": self._pretrained.ignored_in_checkpoint,
            "marks": list(marks),
        }
        ports = Inputs(flatten, [], (), inputs, None)
        traced = Traced(recording, ports, list(recording.results), [], None, notes=notes)
        return Signature(key, Entry(self._model, calibration=samples), traced, ())


def axis_of(cache: str) -> int:
    return AXES[cache.split("_")[2]]


class _Holder(torch.nn.Module):  # type: ignore[misc]
    """A module that owns the model's weights, with another `forward`."""

    def __init__(self, model: Any, forward: Callable[..., Tensors]) -> None:
        super().__init__()
        self.model, self.forward = model, forward


def _tokens(length: int) -> Any:
    return torch.empty(1, length, dtype=torch.int32, device="meta")
