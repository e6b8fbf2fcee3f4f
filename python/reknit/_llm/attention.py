"""What a model's own `forward` is handed in place of the library's cache, mask and attention."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers.cache_utils import CacheLayerMixin
from transformers.masking_utils import causal_mask_function

NAME = "reknit"
"""That of this implementation, in the library's registries."""

KEY_AXIS, VALUE_AXIS = 3, 2
"""Where the positions lie in the caches. Thus neither product transposes one, which is fastest."""

HIDDEN = -1e30
"""What a mask adds to a score that is to get no share."""

# It gives `self` with `src` in the place of its slices from `start` on. It is only ever traced.
torch.library.define(
    "reknit::overwrite", "(Tensor self, Tensor src, Tensor start, int dim) -> Tensor"
)
torch.library.impl("reknit::overwrite", "Meta", lambda cache, *_: torch.empty_like(cache))


class Layer(CacheLayerMixin):  # type: ignore[misc]
    """The keys and values of one layer. Without a cache, the new ones are all that there are."""

    is_compileable = True

    def __init__(self, start: Any, length: int, keys: Any = None, values: Any = None) -> None:
        super().__init__()
        self.keys, self.values, self._start, self._length = keys, values, start, length
        self.is_initialized = True

    def update(self, keys: Any, values: Any, *_args: Any, **_kwargs: Any) -> tuple[Any, Any]:
        self.keys = self._updated(self.keys, keys, KEY_AXIS)
        self.values = self._updated(self.values, values, VALUE_AXIS)
        return self.keys.transpose(2, KEY_AXIS), self.values.transpose(2, VALUE_AXIS)

    def _updated(self, cache: Any, new: Any, axis: int) -> Any:
        new = new.transpose(2, axis)
        return new if cache is None else torch.ops.reknit.overwrite(cache, new, self._start, axis)

    def lazy_initialization(self, _keys: Any, _values: Any) -> None:
        pass

    def get_mask_sizes(self, _queries: int) -> tuple[int, int]:
        return self._length, 0

    def get_seq_length(self) -> Any:
        return self._start[0]

    def get_max_length(self) -> int:
        return self._length


class Attention:
    """That of one call, whose `mask` is causal. It counts the layers that come to it."""

    def __init__(self, positions: Any, mask: Any) -> None:
        self._positions, self._mask = positions, mask
        self.calls = 0
        transformers.AttentionInterface.register(NAME, self._attend)
        transformers.AttentionMaskInterface.register(NAME, self._narrowed_mask)

    def _narrowed_mask(self, mask_function: Callable[..., Any], **_kwargs: Any) -> Any:
        """A layer may see less than all that came before, as through a sliding window."""
        if mask_function is causal_mask_function:
            return self._mask
        first, keys = torch.zeros((), dtype=torch.long), torch.arange(self._mask.shape[-1])
        # The GPU compares only floats of one shape.
        zeros = torch.zeros(self._mask.shape)
        sees = mask_function(first, first, zeros + self._positions[:, None], zeros + keys)
        return torch.where(sees, self._mask, HIDDEN)

    def _attend(
        self,
        module: Any,
        query: Any,
        key: Any,
        value: Any,
        attention_mask: Any,
        scaling: float | None = None,
        softcap: float | None = None,
        **kwargs: Any,
    ) -> tuple[Any, None]:
        self.calls += 1
        for name in ("s_aux", "position_bias", "alibi"):
            if kwargs.get(name) is not None:
                raise NotImplementedError(f"its attention takes `{name}`")
        if kwargs.get("is_causal") is False or not getattr(module, "is_causal", True):
            raise NotImplementedError("its tokens see later ones")
        if attention_mask is None or attention_mask.shape[1] != 1:
            raise NotImplementedError("it makes its own masks")
        _, heads, length, width = query.shape
        query = query * (width**-0.5 if scaling is None else scaling)
        # The heads that share their keys become more rows, so that no cache is repeated.
        groups = (1, key.shape[1], heads // key.shape[1] * length, -1)
        scores = query.reshape(groups) @ key.transpose(2, 3)
        if softcap is not None:
            scores = torch.tanh(scores / softcap) * softcap
        shares = (scores.reshape(1, heads, length, -1) + attention_mask).softmax(-1)
        return (shares.reshape(groups) @ value).reshape(1, heads, length, -1).transpose(1, 2), None
