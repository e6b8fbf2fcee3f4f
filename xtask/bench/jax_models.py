"""The benchmark's Flax models."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Cnn(nn.Module):
    """Residual stages of plain and depthwise convolutions, with squeeze-and-excite."""

    width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def norm(y: jax.Array) -> jax.Array:
            return nn.BatchNorm(use_running_average=True)(y)

        x = nn.relu(norm(nn.Conv(self.width, (5, 5), strides=2, use_bias=False)(x)))
        x = nn.max_pool(x, (3, 3), strides=(2, 2), padding="SAME")
        for stage in range(3):
            width = self.width << stage
            x = nn.relu(norm(nn.Conv(width, (3, 3), use_bias=False)(x)))
            y = nn.relu6(norm(nn.Conv(width, (3, 3), feature_group_count=width)(x)))
            gate = nn.sigmoid(nn.Dense(width)(nn.relu(nn.Dense(width // 2)(y.mean((1, 2))))))
            y = nn.Conv(width, (1, 1))(y * gate[:, None, None])
            x = nn.avg_pool(nn.hard_swish(x + norm(y)), (2, 2), strides=(2, 2))
        return nn.Dense(10)(x.mean((1, 2)))


class Block(nn.Module):
    heads: int
    branch_scale: float = 1.0
    tanh_gelu: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        width = x.shape[-1]
        y = nn.MultiHeadDotProductAttention(self.heads)(nn.LayerNorm()(x), mask=mask)
        x = x + self.branch_scale * y
        y = nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(x)), approximate=self.tanh_gelu)
        return x + self.branch_scale * nn.Dense(width)(y)


class Vit(nn.Module):
    """ViT-Tiny."""

    width: int = 192

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Conv(self.width, (16, 16), strides=16, padding="VALID")(x).reshape(1, -1, self.width)
        token = self.param("class_token", nn.initializers.zeros, (1, 1, self.width))
        x = jnp.concatenate([token, x], axis=1)
        x = x + self.param("position", nn.initializers.zeros, x.shape)
        for _ in range(12):
            x = Block(heads=3, tanh_gelu=False)(x)
        return nn.Dense(1000)(nn.LayerNorm()(x)[:, 0])


class DeepDecoder(nn.Module):
    """Many ops and few weights: it shows what a compiler spends on each op."""

    depth: int = 180
    vocabulary: int = 64

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        x, mask = nn.Embed(self.vocabulary, 16)(ids), nn.make_causal_mask(ids)
        for _ in range(self.depth):
            x = Block(heads=2, branch_scale=self.depth**-0.5)(x, mask)
        return nn.Dense(self.vocabulary)(nn.LayerNorm()(x))
