"""The operator behind each cost curve, with the layouts that a transformer's step gives it.

Activations are read again by each call, because in a step the previous operator has just left them in
cache. Weights and the KV cache are a new slice of the pool for each call, because they come from memory.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpubench.benchmarks.operators.pool import Pool
from gpubench.config.families.operators import EXPERT_WIDTH
from gpubench.measure.api import Check, Unsupported, Workload

Point = Mapping[str, int]

# Element-wise operators work on rows of this many elements, as attention heads have.
_ROW = 128
# Attention's (batch x heads) is split into sequences of at most this many heads.
_HEADS = 32
# The indexed write goes to a cache of this many tokens.
_SCATTER_TOKENS = 16
# A check compares this many rows or columns, in float64 on the CPU.
_SAMPLE = 4
# A few roundings to bf16, whose unit is 2^-8. A wrong layout or operand gives an error near 1.
_TOLERANCE = 0.02


@dataclass(frozen=True)
class Work:
    """What a call does, in elements of the benchmark's dtype."""

    flops: float
    elements: float  # read and written
    cold_elements: float = 0.0  # those of them that must not be in cache


@dataclass(frozen=True)
class Curve:
    build: Callable[..., Workload]  # (pool, **point)
    work: Callable[..., Work]  # (**point)
    compiles: bool = False  # on a GPU, as cuDNN's attention does for each kind of shape


def exact(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()


def close(actual: Tensor, expected: Tensor, tolerance: float = _TOLERANCE) -> Check:
    return Check.close(actual.cpu(), expected, tolerance)


@contextmanager
def needing(kernel: str) -> Iterator[None]:
    """Around a call of a kernel that torch has for some devices only."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except (RuntimeError, ValueError) as error:
        raise Unsupported(f"no {kernel} here: {str(error).partition(chr(10))[0]}") from None


def _rowwise(function: Callable[..., Tensor], *operands: Tensor) -> Workload:
    """An operator whose rows are independent, so that its last rows can be computed again alone."""

    def check() -> Check:
        expected = function(*(exact(operand[-_SAMPLE:]) for operand in operands))
        return close(function(*operands)[-_SAMPLE:], expected)

    return Workload(lambda: function(*operands), check)


def _rows(pool: Pool, elements: int) -> Tensor:
    return pool.take(elements // _ROW, _ROW)


def _dense(pool: Pool, elements: int) -> Workload:
    return _rowwise(torch.add, _rows(pool, elements), _rows(pool, elements))


def _dense_fp32(pool: Pool, elements: int) -> Workload:
    return _rowwise(lambda x: x.pow(2), _rows(pool, elements).float())


def _activation(pool: Pool, elements: int) -> Workload:
    return _rowwise(F.silu, _rows(pool, elements))


def _broadcast(pool: Pool, elements: int) -> Workload:
    return _rowwise(torch.mul, _rows(pool, elements), pool.take(1, _ROW))


def _broadcast_fp32(pool: Pool, elements: int) -> Workload:
    return _rowwise(torch.mul, _rows(pool, elements).float(), pool.take(elements // _ROW, 1).float())


def _strided(pool: Pool, elements: int) -> Workload:
    return _rowwise(torch.neg, _rows(pool, 2 * elements)[:, _ROW // 2 :])


def _cast(pool: Pool, elements: int, widens: bool) -> Workload:
    values = _rows(pool, elements)
    narrow = values.dtype if values.dtype.itemsize < 4 else torch.bfloat16
    if widens:
        return _rowwise(Tensor.float, values.to(narrow))
    return _rowwise(lambda x: x.to(narrow), values.float())


def _concatenate(pool: Pool, elements: int) -> Workload:
    whole = pool.take(elements // (2 * _ROW), 2, 1, _ROW)
    first, second = whole[..., _ROW // 2 :].contiguous(), whole[..., : _ROW // 2]
    return _rowwise(lambda *halves: torch.cat(halves, dim=-1), first, second)


def _fill(pool: Pool, elements: int) -> Workload:
    device = pool.take(1).device

    def call() -> Tensor:
        return torch.arange(elements, device=device)

    return Workload(call, lambda: close(call()[-1:], torch.tensor([elements - 1])))


def _scatter(pool: Pool, elements: int) -> Workload:
    source = pool.take(elements // _ROW, 1, _ROW)
    cache = source.new_zeros(len(source), _SCATTER_TOKENS, _ROW)
    index = torch.full((1,), _SCATTER_TOKENS - 1, device=source.device)

    def check() -> Check:
        return close(cache[-_SAMPLE:, -1:], exact(source[-_SAMPLE:]))

    return Workload(lambda: cache.index_copy_(1, index, source), check)


def _reduce(pool: Pool, rows: int, width: int) -> Workload:
    return _rowwise(lambda x: x.mean(-1, keepdim=True), pool.take(rows, width).float().abs())


def _normalize(pool: Pool, rows: int, width: int) -> Workload:
    return _rowwise(lambda x: F.layer_norm(x, (width,)), pool.take(rows, width))


def _argmax(pool: Pool, rows: int, width: int) -> Workload:
    values = pool.take(rows, width)

    def check() -> Check:  # by value, because rounded data has ties
        sample = exact(values[-_SAMPLE:])
        return close(sample.gather(1, values.argmax(-1)[-_SAMPLE:, None].cpu())[:, 0], sample.amax(-1))

    return Workload(lambda: values.argmax(-1), check)


def _sort(pool: Pool, elements: int) -> Workload:
    """Whole numbers, as when tokens are ordered by their expert."""
    keys = (pool.take(elements) * 16).long()
    return Workload(keys.sort, lambda: close(keys.sort().values, exact(keys).sort().values))


def _top(pool: Pool, rows: int) -> Workload:
    return _rowwise(lambda x: x.topk(_SAMPLE).values, pool.take(rows, _ROW).float())


def _linear(pool: Pool, rows: int, inputs: int, outputs: int, bias: bool = False) -> Workload:
    x = pool.take(rows, inputs) * inputs**-0.5
    offset = pool.take(outputs) if bias else None

    def check() -> Check:
        weight, columns = pool.take(outputs, inputs), slice(-4 * _SAMPLE, None)
        expected = exact(x[-_SAMPLE:]) @ exact(weight[columns]).T
        expected += 0 if offset is None else exact(offset[columns])
        return close(F.linear(x, weight, offset)[-_SAMPLE:, columns], expected)

    return Workload(lambda: F.linear(x, pool.take(outputs, inputs), offset), check)


def _grouped(pool: Pool, rows: int, groups: int) -> Workload:
    """`groups` products of `rows` rows each, with a square weight apiece, as a mixture of experts has."""
    x = pool.take(groups * rows, EXPERT_WIDTH) * EXPERT_WIDTH**-0.5
    ends = torch.arange(1, groups + 1, dtype=torch.int32, device=x.device) * rows

    def product(weights: Tensor) -> Tensor:
        with needing("grouped matrix product"):
            return F.grouped_mm(x, weights.transpose(1, 2), offs=ends)

    def check() -> Check:
        weights = pool.take(groups, EXPERT_WIDTH, EXPERT_WIDTH)
        return close(product(weights)[-1, -_ROW:], exact(weights[-1, -_ROW:]) @ exact(x[-1]))

    return Workload(lambda: product(pool.take(groups, EXPERT_WIDTH, EXPERT_WIDTH)), check)


def _expand(pool: Pool, repeats: int, run: int, elements: int) -> Workload:
    """Each stretch of `run` elements is copied `repeats` times, as a KV head is for its query heads."""
    shape = (elements // (repeats * run), 1, run)

    def copy(source: Tensor) -> Tensor:
        return source.expand(-1, repeats, -1).contiguous()

    def check() -> Check:
        source = pool.take(*shape)
        return close(copy(source)[-1, -1, -_ROW:], exact(source[-1, 0, -_ROW:]))

    return Workload(lambda: copy(pool.take(*shape)), check)


def _attention_check(result: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Check:
    """The last token of the last head, which attends to every key."""
    scores = exact(key[-1, -1]) @ exact(query[-1, -1, -1]) * query.shape[-1] ** -0.5
    return close(result[-1, -1, -1], scores.softmax(0) @ exact(value[-1, -1]))


def _attention(pool: Pool, head_dim: int, context: int, heads: int, cold: bool = True) -> Workload:
    """One new token for each sequence, under a mask, as a static cache needs."""
    lead = (max(1, heads // _HEADS), min(heads, _HEADS))
    query = pool.take(*lead, 1, head_dim)
    mask = torch.ones(1, 1, 1, context, dtype=torch.bool, device=query.device).expand(lead[0], -1, -1, -1)

    def fresh() -> tuple[Tensor, Tensor]:
        return pool.take(*lead, context, head_dim), pool.take(*lead, context, head_dim)

    def attend(key: Tensor, value: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, attn_mask=mask)

    kept = fresh()
    return Workload(
        lambda: attend(*(fresh() if cold else kept)), lambda: _attention_check(attend(*kept), query, *kept)
    )


def _causal_attention(pool: Pool, head_dim: int, context: int, heads: int) -> Workload:
    shape = (max(1, heads // _HEADS), context, min(heads, _HEADS), head_dim)
    query, key, value = (pool.take(*shape).transpose(1, 2) for _ in range(3))

    def call() -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)

    return Workload(call, lambda: _attention_check(call(), query, key, value))


def _host_view(pool: Pool) -> Workload:
    return _rowwise(lambda x: x.transpose(1, 2), pool.take(1, _SAMPLE, _ROW))


def _host_linear(pool: Pool) -> Workload:
    x, weight = pool.take(_SAMPLE, _ROW), pool.take(_ROW, _ROW)
    return Workload(
        lambda: F.linear(x, weight), lambda: close(F.linear(x, weight), exact(x) @ exact(weight).T)
    )


def _streaming(moved: float, flops: float = 1.0) -> Callable[..., Work]:
    """`moved` elements of traffic, and `flops`, for each element of the result."""
    return lambda elements: Work(flops * elements, moved * elements)


def _reducing(moved: float) -> Callable[..., Work]:
    return lambda rows, width: Work(rows * width, moved * rows * width)


def _linear_work(rows: int, inputs: int, outputs: int) -> Work:
    weight = inputs * outputs
    return Work(2 * rows * weight, weight + rows * (inputs + outputs), weight)


def _grouped_work(rows: int, groups: int) -> Work:
    one = _linear_work(rows, EXPERT_WIDTH, EXPERT_WIDTH)
    return Work(groups * one.flops, groups * one.elements, groups * one.cold_elements)


def _expand_work(repeats: int, run: int, elements: int) -> Work:
    return Work(0, elements + elements / repeats, elements / repeats)


def _attention_work(head_dim: int, context: int, heads: int) -> Work:
    cache = 2 * heads * context * head_dim
    return Work(2 * cache, cache + 2 * heads * head_dim, cache)


def _causal_work(head_dim: int, context: int, heads: int) -> Work:
    return Work(2 * heads * context**2 * head_dim, 4 * heads * context * head_dim)


def curves(itemsize: int) -> dict[str, Curve]:
    """Each curve by its name, for a benchmark dtype of `itemsize` bytes."""
    wide, narrow = 4 / itemsize, 2 / itemsize
    return {
        "dense": Curve(_dense, _streaming(3)),
        "dense_fp32": Curve(_dense_fp32, _streaming(2 * wide)),
        "activation": Curve(_activation, _streaming(2)),
        "broadcast": Curve(_broadcast, _streaming(2)),
        "broadcast_fp32": Curve(_broadcast_fp32, _streaming(2 * wide)),
        "strided": Curve(_strided, _streaming(2)),
        "widen": Curve(partial(_cast, widens=True), _streaming(wide + narrow, 0)),
        "narrow": Curve(partial(_cast, widens=False), _streaming(wide + narrow, 0)),
        "concatenate": Curve(_concatenate, _streaming(2, 0)),
        "fill": Curve(_fill, _streaming(2 * wide, 0)),
        "scatter": Curve(_scatter, _streaming(2, 0)),
        "reduce": Curve(_reduce, _reducing(wide)),
        "normalize": Curve(_normalize, _reducing(2)),
        "argmax": Curve(_argmax, _reducing(1)),
        "sort": Curve(_sort, _streaming(6 * wide)),
        "top": Curve(_top, lambda rows: Work(rows * _ROW, wide * rows * _ROW)),
        "linear": Curve(_linear, _linear_work),
        "linear_bias": Curve(partial(_linear, bias=True), _linear_work),
        "grouped": Curve(_grouped, _grouped_work),
        "expand": Curve(_expand, _expand_work),
        "attention": Curve(_attention, _attention_work, compiles=True),
        "attention_causal": Curve(_causal_attention, _causal_work, compiles=True),
    }


# One operator of each class, so small that an eager caller waits for the host alone.
HOST_CURVES = {
    "host_view": Curve(_host_view, lambda: Work(0, 0)),
    "host_small": Curve(lambda pool: _dense(pool, _SAMPLE * _ROW), lambda: _streaming(3)(_SAMPLE * _ROW)),
    "host_linear": Curve(_host_linear, lambda: _linear_work(_SAMPLE, _ROW, _ROW)),
    "host_attention": Curve(
        lambda pool: _attention(pool, 64, 256, 8, cold=False), lambda: _attention_work(64, 256, 8)
    ),
}
