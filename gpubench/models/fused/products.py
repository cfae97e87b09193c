"""Applying a projection, by our own kernels or by cuBLAS."""

import triton
import triton.language as tl
from torch import Tensor

from gpubench.models.fused import overlap
from gpubench.models.fused.overlap import launch_options, prefetch, release, wait
from gpubench.models.fused.pointwise import rms_norm, silu_times
from gpubench.models.fused.tiles import product_tile
from gpubench.models.fused.weights import Projection


def project(projection: Projection, x: Tensor, residual: Tensor | None = None) -> Tensor:
    """[batch, width] -> [batch, rows]. Given a `residual`, the result is added to it in place."""
    weight, norm, up = projection.weight, projection.norm, projection.up
    batch, (rows, width) = len(x), weight.shape
    tile = product_tile(batch, rows, width, up is not None, overlap.is_hopper(x.device))
    if tile is None:
        return _cublas_product(projection, x, residual)
    out = x.new_empty(batch, rows) if residual is None else residual
    shared = (weight, up, out, rows, width, int(residual is not None), tile.prefetch)
    options = {"ROWS": tile.rows, "COLUMNS": tile.columns, "num_warps": tile.warps, "num_stages": tile.stages}
    options |= launch_options(x.device)
    programs = triton.cdiv(rows, tile.rows)
    if batch == 1:
        own = (norm, projection.eps, int(tile.early))
        _vector_kernel[(programs,)](x, *shared, *own, PRELOAD=tile.preload, **options)
    else:
        x = x if norm is None else rms_norm(x, norm, projection.eps)
        _matrix_kernel[(triton.cdiv(batch, tile.batch), programs)](x, *shared, batch, tile.batch, **options)
    return out


def _cublas_product(projection: Projection, x: Tensor, residual: Tensor | None) -> Tensor:
    if projection.norm is not None:
        x = rms_norm(x, projection.norm, projection.eps)
    if residual is not None:
        return residual.addmm_(x, projection.weight.T)
    out = x @ projection.weight.T
    return out if projection.up is None else silu_times(out, x @ projection.up.T)


@triton.jit(do_not_specialize=["add", "ahead", "early"])
def _vector_kernel(
    x: tl.tensor, weight: tl.tensor, up: tl.tensor, out: tl.tensor, rows: tl.tensor, width: tl.tensor,
    add: tl.tensor, ahead: tl.tensor, norm: tl.tensor, eps: tl.tensor, early: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, PRELOAD: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """Batch 1, without tensor cores. The norm's divisor is one number, so it is applied to the sums."""
    first = tl.program_id(0) * ROWS
    row = first + tl.arange(0, ROWS)
    starts = tl.minimum(row, rows - 1).to(tl.int64)[:, None] * width
    loaded: tl.constexpr = COLUMNS if PRELOAD else 0
    _prefetch_weights(weight, up, first, rows, width, loaded, ahead, ROWS, OVERLAP)
    if PRELOAD:
        preloaded = _read_weights(weight, up, norm, starts, 0, width, COLUMNS)
    wait(OVERLAP)
    if early:
        release(OVERLAP)

    residual = tl.load(out + row, (row < rows) & (add != 0), 0.0)
    zeros = tl.zeros([ROWS, COLUMNS // 8], tl.float32)
    totals = zeros, zeros, tl.zeros([1, COLUMNS // 8], tl.float32)
    if PRELOAD:
        totals = _accumulate(totals, preloaded, x, up, norm, 0, width, COLUMNS)
    for start in range(loaded, width, COLUMNS):
        blocks = _read_weights(weight, up, norm, starts, start, width, COLUMNS)
        totals = _accumulate(totals, blocks, x, up, norm, start, width, COLUMNS)
    release(OVERLAP)

    sums, up_sums, squares = totals
    inverse_rms = 1.0
    if norm is not None:
        inverse_rms = tl.rsqrt(tl.sum(squares) / width + eps)
    result = tl.sum(sums, 1) * inverse_rms
    if up is not None:
        result *= tl.sigmoid(result) * tl.sum(up_sums, 1) * inverse_rms
    tl.store(out + row, result + residual.to(tl.float32), row < rows)


@triton.jit
def _read_weights(
    weight: tl.tensor, up: tl.tensor, norm: tl.tensor, starts: tl.tensor, start: tl.tensor, width: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """A block of the weight, of `up` and of the norm. The first stands in for any that is absent."""
    column = start + tl.arange(0, COLUMNS)[None, :]
    block = tl.load(weight + starts + column, column < width, 0.0, eviction_policy="evict_first")
    up_block, scale = block, block
    if up is not None:
        up_block = tl.load(up + starts + column, column < width, 0.0, eviction_policy="evict_first")
    if norm is not None:
        scale = tl.load(norm + column, column < width, 0.0)
    return block, up_block, scale


@triton.jit
def _accumulate(
    totals: tl.tuple, blocks: tl.tuple, x: tl.tensor, up: tl.tensor, norm: tl.tensor, start: tl.tensor,
    width: tl.tensor, COLUMNS: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    sums, up_sums, squares = totals
    block, up_block, scale = blocks
    column = start + tl.arange(0, COLUMNS)[None, :]
    value = tl.load(x + column, column < width, 0.0).to(tl.float32)
    if norm is not None:
        squares += _folded(value * value)
        value *= scale.to(tl.float32)
    sums += _folded(block.to(tl.float32) * value)
    if up is not None:
        up_sums += _folded(up_block.to(tl.float32) * value)
    return sums, up_sums, squares


@triton.jit
def _folded(terms: tl.tensor) -> tl.tensor:
    """The sums of the 8 columns that a thread reads at once: they take an eighth of the registers."""
    return tl.sum(tl.reshape(terms, [terms.shape[0], terms.shape[1] // 8, 8]), 2)


@triton.jit(do_not_specialize=["add", "ahead", "batch"])
def _matrix_kernel(
    x: tl.tensor, weight: tl.tensor, up: tl.tensor, out: tl.tensor, rows: tl.tensor, width: tl.tensor,
    add: tl.tensor, ahead: tl.tensor, batch: tl.tensor,
    BATCH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """A batch above 1, on tensor cores. The weights are the left operand: only the right may be narrow."""
    first = tl.program_id(1) * ROWS
    row = first + tl.arange(0, ROWS)
    item = tl.program_id(0) * BATCH + tl.arange(0, BATCH)
    _prefetch_weights(weight, up, first, rows, width, 0, ahead, ROWS, OVERLAP)
    wait(OVERLAP)

    starts = tl.minimum(row, rows - 1).to(tl.int64)[:, None] * width
    sums = tl.zeros([ROWS, BATCH], tl.float32)
    up_sums = tl.zeros([ROWS, BATCH], tl.float32)
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        inside = column < width
        value = tl.load(x + item[:, None] * width + column, inside & (item[:, None] < batch), 0.0)
        block = tl.load(weight + starts + column, inside, 0.0, eviction_policy="evict_first")
        sums = tl.dot(block, value.T, sums)
        if up is not None:
            block = tl.load(up + starts + column, inside, 0.0, eviction_policy="evict_first")
            up_sums = tl.dot(block, value.T, up_sums)
    release(OVERLAP)

    if up is not None:
        sums *= tl.sigmoid(sums) * up_sums
    inside_out = (item[:, None] < batch) & (row[None, :] < rows)
    out += item[:, None].to(tl.int64) * rows + row[None, :]
    tl.store(out, sums.T + tl.load(out, inside_out & (add != 0), 0.0).to(tl.float32), inside_out)


@triton.jit
def _prefetch_weights(
    weight: tl.tensor, up: tl.tensor, first: tl.tensor, rows: tl.tensor, width: tl.tensor,
    column: tl.tensor, ahead: tl.tensor, ROWS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    start, count = first.to(tl.int64) * width + column, tl.minimum(rows - first, ROWS)
    ahead = tl.minimum(ahead, width - column)
    prefetch(weight + start, count, width, ahead, OVERLAP)
    if up is not None:
        prefetch(up + start, count, width, ahead, OVERLAP)
