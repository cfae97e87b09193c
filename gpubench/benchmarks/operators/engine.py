"""The kernels behind `serving_curves`. Weights and caches are a new slice of a pool for each call."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpubench.benchmarks.operators.kernels import Work, close, exact, needing
from gpubench.benchmarks.operators.pool import Pool, pool_bytes_for
from gpubench.config.families.operators import EXPERT_WIDTH, INT4_GROUP, LATENT_VALUES, LATENT_WIDTH
from gpubench.measure.api import CACHE_MULTIPLE, Check, DeviceInfo, Workload
from gpubench.prediction.modes.fused import FusedShape

# Fast accumulation keeps fewer bits than fp32, and loses more of them the longer the sum is.
_FP8_TOLERANCE = 0.05
# Of a 4-bit weight, with its share of a 16-bit scale and zero point.
INT4_BITS = 4 + 32 / INT4_GROUP
# Query heads for each KV head.
_GROUP = 4
# A check computes these rows and columns again, in float64 on the CPU.
_ROWS, _COLUMNS = slice(-4, None), slice(-16, None)


def product_work(
    weight_bits: float, input_bits: int, rows: int, inputs: int, outputs: int, groups: int = 1
) -> Work:
    """In 16-bit elements."""
    weights = groups * inputs * outputs
    stored = weights * weight_bits / 16
    return Work(2 * rows * weights, stored + groups * rows * (inputs * input_bits / 16 + outputs), stored)


def _int4_weight(codes: Tensor, pairs: Tensor) -> Tensor:
    """[outputs, inputs], and a scale and a zero point as [inputs / INT4_GROUP, outputs, 2]."""
    scale, zero = exact(pairs).repeat_interleave(INT4_GROUP, 0).unbind(-1)
    return (codes.double().T - 8) * scale + zero


def spare_bytes(device: DeviceInfo) -> int:
    """With this much more in a pool, a graph's last slices do not come round to its first."""
    return 2 * CACHE_MULTIPLE * device.cache_bytes


def _narrow_pool(pool: Pool, nbytes: float) -> Pool:
    info = pool.context.info
    size = pool_bytes_for(info, nbytes + spare_bytes(info), cold=True)
    return Pool.of(pool.context, info.torch_dtype("fp8"), size)


def _byte_source(pool: Pool, *shape: int) -> Callable[[], Tensor]:
    """What gives the next slice of random bytes."""
    return lambda: pool.take(*shape[:-1], shape[-1] // pool.dtype.itemsize).view(torch.uint8)


def fp8_projection(pool: Pool, rows: int, inputs: int, outputs: int) -> Workload:
    """One scale for each tensor, and fast accumulation: the form that cuBLAS runs fastest."""
    narrow = _narrow_pool(pool, inputs * outputs)
    # Drawn afresh: a slice could be the weight's, and fast accumulation loses a fifth of a sum of squares.
    x = pool.context.normal(rows, inputs, dtype=narrow.dtype)
    one, scale = (torch.tensor(value, device=x.device) for value in (1.0, inputs**-0.5))

    def product(weight: Tensor) -> Tensor:
        with needing("fp8 product"):
            return torch._scaled_mm(x, weight.T, one, scale, out_dtype=pool.dtype, use_fast_accum=True)

    def check() -> Check:
        weight = narrow.take(outputs, inputs)
        expected = exact(x[_ROWS]) @ exact(weight[_COLUMNS]).T * inputs**-0.5
        return close(product(weight)[_ROWS, _COLUMNS], expected, _FP8_TOLERANCE)

    return Workload(lambda: product(narrow.take(outputs, inputs)), check)


def fp8_experts(pool: Pool, rows: int, groups: int) -> Workload:
    """A scale for each token and for each output, which is the only form that torch has."""
    shape = (groups, EXPERT_WIDTH, EXPERT_WIDTH)
    narrow = _narrow_pool(pool, groups * EXPERT_WIDTH**2)
    x = pool.context.normal(groups * rows, EXPERT_WIDTH, dtype=narrow.dtype)
    ends = torch.arange(1, groups + 1, dtype=torch.int32, device=x.device) * rows
    ones = torch.ones(groups * rows, device=x.device)
    scales = torch.full((groups, EXPERT_WIDTH), EXPERT_WIDTH**-0.5, device=x.device)

    def product(weights: Tensor) -> Tensor:
        with needing("grouped fp8 product"):
            return torch._scaled_grouped_mm(
                x, weights.transpose(1, 2), ones, scales, ends, out_dtype=torch.bfloat16, use_fast_accum=True
            )

    def check() -> Check:
        weights = narrow.take(*shape)
        expected = exact(x[-rows:][_ROWS]) @ exact(weights[-1, _COLUMNS]).T * EXPERT_WIDTH**-0.5
        return close(product(weights)[-rows:][_ROWS, _COLUMNS], expected, _FP8_TOLERANCE)

    return Workload(lambda: product(narrow.take(*shape)), check)


def int4_triton(pool: Pool, rows: int, inputs: int, outputs: int, groups: int = 1) -> Workload:
    from gpubench.benchmarks.operators.engine_triton import int4_product  # needs Triton

    x = pool.take(groups, rows, inputs) * (16 * inputs) ** -0.5
    codes = _byte_source(pool, groups, outputs, inputs // 2)

    def fresh() -> tuple[Tensor, Tensor]:
        return codes(), pool.take(groups, inputs // INT4_GROUP, outputs, 2)

    def check() -> Check:
        stored, scales = fresh()
        sample = stored[-1, _COLUMNS].cpu().unflatten(1, (-1, INT4_GROUP // 2))
        weight = _int4_weight(torch.cat([sample & 15, sample >> 4], -1).flatten(1), scales[-1, :, _COLUMNS])
        return close(int4_product(x, stored, scales)[-1, _ROWS, _COLUMNS], exact(x[-1, _ROWS]) @ weight)

    return Workload(lambda: int4_product(x, *fresh()), check)


def decode_work(head_dim: int, context: int, batch: int, kv_heads: int) -> Work:
    cache = 2 * batch * kv_heads * context * head_dim
    return Work(2 * _GROUP * cache, cache + 2 * _GROUP * batch * kv_heads * head_dim, cache)


def _attended(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return (exact(query) @ exact(keys).T * query.shape[-1] ** -0.5).softmax(-1) @ exact(values)


def flash_decode(pool: Pool, head_dim: int, context: int, batch: int, kv_heads: int) -> Workload:
    """The query heads of a KV head are passed as its tokens, so the cache is read once."""
    query = pool.take(batch, kv_heads, _GROUP, head_dim)

    def fresh() -> Tensor:
        return pool.take(2, batch, kv_heads, context, head_dim)

    def attend(cache: Tensor) -> Tensor:
        with needing("flash attention"), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(query, cache[0], cache[1])

    def check() -> Check:
        cache = fresh()
        return close(attend(cache)[-1, -1], _attended(query[-1, -1], *cache[:, -1, -1]))

    return Workload(lambda: attend(fresh()), check)


def fused_decode(pool: Pool, head_dim: int, context: int, batch: int, kv_heads: int) -> Workload:
    """The fused decoder's kernel, which also rotates the new token and writes it to the cache."""
    from gpubench.models.fused import made_up  # needs Triton

    heads = _GROUP * kv_heads
    shape = FusedShape(
        hidden=0, inner=0, heads=heads, kv_heads=kv_heads, head_dim=head_dim, vocabulary=0, windows=(None,)
    )
    nbytes = decode_work(head_dim, context, batch, kv_heads).cold_elements * pool.dtype.itemsize
    return made_up.attention(
        shape, batch, context, pool.dtype, pool.context.info.copies(nbytes), pool.context
    )


def latent_work(heads: int, context: int, batch: int) -> Work:
    cache, both = batch * context * LATENT_WIDTH, LATENT_WIDTH + LATENT_VALUES
    return Work(2 * batch * heads * context * both, cache + batch * heads * both, cache)


def latent_decode(pool: Pool, heads: int, context: int, batch: int) -> Workload:
    from gpubench.benchmarks.operators.engine_triton import latent_attention  # needs Triton

    query = pool.take(batch, heads, LATENT_WIDTH)

    def check() -> Check:
        cache = pool.take(batch, context, LATENT_WIDTH)
        sample = cache[-1].cpu()
        expected = _attended(query[-1, _ROWS], sample, sample[:, :LATENT_VALUES])
        return close(latent_attention(query, cache, LATENT_VALUES)[-1, _ROWS], expected)

    return Workload(
        lambda: latent_attention(query, pool.take(batch, context, LATENT_WIDTH), LATENT_VALUES), check
    )
