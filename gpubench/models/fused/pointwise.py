"""The small kernels: what a matrix product at a batch above 1 cannot take in, and the choice of a token."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpubench.models.fused.overlap import launch_options, release, wait

_NORM_BLOCK = 4096
_GATE_BLOCK = 2048
_LOGITS_BLOCK = 2048


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    """[batch, width] -> [batch, width]"""
    out = torch.empty_like(x)
    batch, width = x.shape
    _norm_kernel[(batch,)](x, scale, out, width, eps, _NORM_BLOCK, num_warps=8, **launch_options(x.device))
    return out


def silu_times(gate: Tensor, up: Tensor) -> Tensor:
    """silu(gate) * up, in the place of `gate`."""
    size = gate.numel()
    _gate_kernel[(triton.cdiv(size, _GATE_BLOCK),)](gate, up, size, _GATE_BLOCK, **launch_options(up.device))
    return gate


def pick(logits: Tensor, tokens: Tensor, position: Tensor, advance: Tensor) -> None:
    """tokens = argmax(logits), the first of equals; position += advance."""
    batch, vocabulary = logits.shape
    options = launch_options(logits.device)
    blocks = triton.cdiv(vocabulary, _LOGITS_BLOCK)
    peaks, leaders = logits.new_empty(batch, blocks, dtype=torch.float32), tokens.new_empty(batch, blocks)
    _leaders_kernel[(batch, blocks)](logits, peaks, leaders, vocabulary, _LOGITS_BLOCK, **options)
    _pick_kernel[(batch,)](
        peaks, leaders, tokens, position, advance, blocks, triton.next_power_of_2(blocks), num_warps=1,
        **options,
    )  # fmt: skip


@triton.jit
def _norm_kernel(
    x: tl.tensor, scale: tl.tensor, out: tl.tensor, width: tl.tensor, eps: tl.tensor,
    BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * width
    release(OVERLAP)
    wait(OVERLAP)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        column = start + tl.arange(0, BLOCK)
        value = tl.load(x + row + column, column < width, 0.0).to(tl.float32)
        squares += value * value
    inverse_rms = tl.rsqrt(tl.sum(squares) / width + eps)
    for start in range(0, width, BLOCK):
        column = start + tl.arange(0, BLOCK)
        value = tl.load(x + row + column, column < width).to(tl.float32)
        value *= inverse_rms * tl.load(scale + column, column < width).to(tl.float32)
        tl.store(out + row + column, value, column < width)


@triton.jit
def _gate_kernel(
    gate: tl.tensor, up: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr, OVERLAP: tl.constexpr
) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    release(OVERLAP)
    wait(OVERLAP)
    value = tl.load(gate + index, index < size, 0.0).to(tl.float32)
    value *= tl.sigmoid(value) * tl.load(up + index, index < size, 0.0).to(tl.float32)
    tl.store(gate + index, value, index < size)


@triton.jit
def _leaders_kernel(
    logits: tl.tensor, peaks: tl.tensor, leaders: tl.tensor, vocabulary: tl.tensor,
    BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """The highest logit of each block, and its first token."""
    row, block = tl.program_id(0), tl.program_id(1)
    token = block * BLOCK + tl.arange(0, BLOCK)
    release(OVERLAP)
    wait(OVERLAP)
    value = tl.load(logits + row.to(tl.int64) * vocabulary + token, token < vocabulary, float("-inf"))
    # With no NaN left, some lane equals the maximum, and the first such is always a token of the vocabulary.
    value = tl.where(value.to(tl.float32) > float("-inf"), value.to(tl.float32), float("-inf"))
    peak, slot = tl.max(value), row * tl.num_programs(1) + block
    tl.store(peaks + slot, peak)
    tl.store(leaders + slot, tl.min(tl.where(value == peak, token, vocabulary)))


@triton.jit(do_not_specialize=["blocks"])
def _pick_kernel(
    peaks: tl.tensor, leaders: tl.tensor, tokens: tl.tensor, position: tl.tensor, advance: tl.tensor,
    blocks: tl.tensor, BLOCKS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    slot = row * blocks + tl.minimum(tl.arange(0, BLOCKS), blocks - 1)  # spare lanes repeat the last block
    release(OVERLAP)
    wait(OVERLAP)
    peak, leader = tl.load(peaks + slot), tl.load(leaders + slot)
    tl.store(tokens + row, tl.min(tl.where(peak == tl.max(peak), leader, tl.max(leader))))
    if row == 0:
        tl.store(position, tl.load(position) + tl.load(advance))
