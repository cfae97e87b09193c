"""Grouped attention for one new token, with its bias, head norms, rotation and cache write.

The query heads that share a KV head are the rows of one product, so the cache is read once and never copied.
Where there are too few KV heads to fill the GPU, the context is split, and a second kernel merges the parts.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpubench.models.fused.overlap import is_hopper, launch_options, release, wait
from gpubench.models.fused.tiles import MOST_SPLITS, attention_tile
from gpubench.models.fused.weights import Attention

_LEAST_GROUP = 16  # the rows of a tensor-core product
# The score of a token that is not attended. It is finite, so that an empty split gives no inf - inf.
# Only kernels read it. Read by a helper, it would make Triton's cache keys depend on the order of first use.
_UNSEEN = tl.constexpr(-1e30)


def attend(layer: Attention, qkv: Tensor, cache: Tensor, rotary: Tensor, position: Tensor) -> Tensor:
    """[batch, (heads + 2 * kv_heads) * head_dim] -> [batch, heads * head_dim].

    The token's key and value go to `position` of `cache`, which is [2, batch, kv_heads, capacity, head_dim].
    """
    _, batch, kv_heads, capacity, head_dim = cache.shape
    window = min(layer.window or capacity, capacity)
    tile = attention_tile(batch * kv_heads, window, head_dim, is_hopper(qkv.device))
    splits, group = triton.cdiv(window, tile.span), layer.heads // kv_heads
    out = qkv.new_empty(batch, layer.heads * head_dim)
    parts = qkv.new_empty(batch * layer.heads, splits, head_dim, dtype=torch.float32)
    log_sums = qkv.new_empty(batch * layer.heads, splits, dtype=torch.float32)
    options = {"HEAD": head_dim, **launch_options(qkv.device)}
    _attend_kernel[(batch, kv_heads, splits)](
        qkv, layer.bias, layer.query_norm, layer.key_norm, layer.eps, rotary, position, cache[0], cache[1],
        out, parts, log_sums, group, capacity, window, tile.span, int(tile.early),
        GROUP=max(_LEAST_GROUP, triton.next_power_of_2(group)), TOKENS=tile.tokens,
        PRELOAD=tile.preload, num_warps=tile.warps, num_stages=tile.stages, **options,
    )  # fmt: skip
    if splits > 1:
        merge_kernel[(batch * layer.heads,)](parts, log_sums, out, splits, MOST_SPLITS, **options)
    return out


@triton.jit(do_not_specialize=["group", "capacity", "window", "span", "early"])
def _attend_kernel(
    qkv: tl.tensor, bias: tl.tensor, query_norm: tl.tensor, key_norm: tl.tensor, eps: tl.tensor,
    rotary: tl.tensor, position: tl.tensor, keys: tl.tensor, values: tl.tensor,
    out: tl.tensor, parts: tl.tensor, log_sums: tl.tensor,
    group: tl.tensor, capacity: tl.tensor, window: tl.tensor, span: tl.tensor, early: tl.tensor,
    GROUP: tl.constexpr, TOKENS: tl.constexpr, PRELOAD: tl.constexpr, HEAD: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    item, kv_head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    kv_heads, splits = tl.num_programs(1), tl.num_programs(2)
    heads = kv_heads * group
    member, dim = tl.arange(0, GROUP)[:, None], tl.arange(0, HEAD)[None, :]
    head = kv_head * group + tl.minimum(member, group - 1)  # spare rows repeat the last head
    qkv += item * (heads + 2 * kv_heads) * HEAD
    keys += (item * kv_heads + kv_head).to(tl.int64) * capacity * HEAD
    values += (item * kv_heads + kv_head).to(tl.int64) * capacity * HEAD
    # The position moves in a step's last kernel, and the next step's first overlaps nothing: no need to wait.
    now = tl.load(position)
    first = tl.maximum(now + 1 - window, 0) + split * span
    end = tl.minimum(first + span, now)
    cos = tl.load(rotary + now * 2 * HEAD + dim).to(tl.float32)
    sin = tl.load(rotary + now * 2 * HEAD + HEAD + dim).to(tl.float32)
    if PRELOAD:  # Nor for the tokens before it, which earlier steps wrote.
        preloaded = _read_cache(keys, values, first, end, PRELOAD, HEAD)
    wait(OVERLAP)
    if early:
        release(OVERLAP)

    dtype = keys.dtype.element_ty
    query = _rotated(qkv, bias, query_norm, eps, head * HEAD, cos, sin, HEAD).to(dtype)
    key = _rotated(qkv, bias, key_norm, eps, (heads + kv_head) * HEAD, cos, sin, HEAD).to(dtype)
    value = _biased(qkv, bias, (heads + kv_heads + kv_head) * HEAD + dim).to(dtype)
    tl.store(keys + now * HEAD + dim, key, split == 0)
    tl.store(values + now * HEAD + dim, value, split == 0)

    # An online softmax, in base 2. The first split starts from the new token, and the others from nothing.
    scale: tl.constexpr = 1.4426950408889634 / HEAD**0.5
    peak = tl.where(split == 0, tl.sum(query.to(tl.float32) * key.to(tl.float32), 1) * scale, _UNSEEN)
    total = tl.full([GROUP], 1.0, tl.float32)
    mixed = tl.zeros([GROUP, HEAD], tl.float32) + value.to(tl.float32)
    if PRELOAD:
        peak, total, mixed = _mix_in(preloaded, query, scale, _UNSEEN, peak, total, mixed)
    for start in range(first + PRELOAD, end, TOKENS):
        cached = _read_cache(keys, values, start, end, TOKENS, HEAD)
        peak, total, mixed = _mix_in(cached, query, scale, _UNSEEN, peak, total, mixed)
    release(OVERLAP)

    mixed /= total[:, None]
    slot = (item * heads + head) * splits + split
    if splits == 1:
        tl.store(out + slot * HEAD + dim, mixed, member < group)
    else:
        tl.store(parts + slot * HEAD + dim, mixed, member < group)
        tl.store(log_sums + slot, (peak + tl.log2(total))[:, None], member < group)


@triton.jit
def _read_cache(
    keys: tl.tensor, values: tl.tensor, start: tl.tensor, end: tl.tensor,
    TOKENS: tl.constexpr, HEAD: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """A block of keys and values, and which of its tokens lie before `end`."""
    token = start + tl.arange(0, TOKENS)
    index, inside = token[:, None] * HEAD + tl.arange(0, HEAD)[None, :], token[:, None] < end
    return tl.load(keys + index, inside, 0.0), tl.load(values + index, inside, 0.0), token[None, :] < end


@triton.jit
def _mix_in(
    cached: tl.tuple, query: tl.tensor, scale: tl.constexpr, unseen: tl.constexpr,
    peak: tl.tensor, total: tl.tensor, mixed: tl.tensor,
) -> tl.tuple:  # fmt: skip
    keys, values, seen = cached
    scores = tl.where(seen, tl.dot(query, keys.T) * scale, unseen)
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    shares, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
    mixed = tl.dot(shares.to(values.dtype), values, mixed * fade[:, None])
    return new_peak, total * fade + tl.sum(shares, 1), mixed


@triton.jit
def _biased(qkv: tl.tensor, bias: tl.tensor, index: tl.tensor) -> tl.tensor:
    value = tl.load(qkv + index).to(tl.float32)
    if bias is not None:
        value += tl.load(bias + index).to(tl.float32)
    return value


@triton.jit
def _rotated(
    qkv: tl.tensor, bias: tl.tensor, norm: tl.tensor, eps: tl.tensor, start: tl.tensor,
    cos: tl.tensor, sin: tl.tensor, HEAD: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The heads at `start`, normalized and rotated. A value turns with the one half a head away."""
    dim = tl.arange(0, HEAD)[None, :]
    other = (dim + HEAD // 2) % HEAD
    value, partner = _biased(qkv, bias, start + dim), _biased(qkv, bias, start + other)
    if norm is not None:
        inverse_rms = tl.rsqrt(tl.sum(value * value, 1, keep_dims=True) / HEAD + eps)
        value *= inverse_rms * tl.load(norm + dim).to(tl.float32)
        partner *= inverse_rms * tl.load(norm + other).to(tl.float32)
    return value * cos + tl.where(dim < HEAD // 2, -partner, partner) * sin


@triton.jit(do_not_specialize=["splits"])
def merge_kernel(
    parts: tl.tensor, log_sums: tl.tensor, out: tl.tensor, splits: tl.tensor,
    SPLITS: tl.constexpr, HEAD: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """Weigh each split's result by its share of the softmax."""
    head, split, dim = tl.program_id(0), tl.arange(0, SPLITS)[:, None], tl.arange(0, HEAD)
    slot = head * splits + split
    release(OVERLAP)
    wait(OVERLAP)
    log_sum = tl.load(log_sums + slot, split < splits, _UNSEEN)
    part = tl.load(parts + slot * HEAD + dim[None, :], split < splits, 0.0)
    shares = tl.exp2(log_sum - tl.max(log_sum))
    tl.store(out + head * HEAD + dim, tl.sum(part * shares, 0) / tl.sum(shares))
