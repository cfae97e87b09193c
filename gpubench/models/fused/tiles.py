"""How the kernels divide their work. The sizes come from sweeps of whole steps on Hopper cards.

A model's shape is a run-time argument of each kernel, so a tile costs one compilation for all models.
"""

import math
from dataclasses import dataclass

# Up to this batch our product was faster than cuBLAS. Past it, a second tile would read the weights again.
_LARGEST_BATCH = 64
# A model up to this wide has products so short that each reads its weights while the one before it runs.
_NARROW = 2048
# With no more rows than this, tiles of 64 rows would leave half the SMs idle, so the batch is halved too.
_FEW_ROWS = 4096

# Attention is split until it has about this many programs: two for each SM.
_WANTED_PROGRAMS = 256
# A shorter split saves less than the merge costs.
_SHORTEST_SPAN = 256
MOST_SPLITS = 32
# A block of keys has at most this many values, so that the pipeline fits every GPU's shared memory.
_BLOCK_VALUES = 8192
# More programs than this fit on the SMs at once only with a shorter pipeline.
_MOST_DEEP_PROGRAMS = 384
# With no more KV heads than this, attention waits for latency. It then has at most one large program an SM.
_FEW_KV_HEADS, _LARGE_PROGRAMS = 32, 128


@dataclass(frozen=True)
class Tile:
    """A program of a product owns `rows` of the weight for `batch` inputs, and reads `columns` at a time."""

    batch: int
    rows: int
    columns: int
    warps: int
    stages: int = 1
    # The columns that it asks for while the kernel before it still runs. More only get in that one's way.
    prefetch: int = 256
    # At batch 1: whether it reads its first block before it waits, and prefetches what follows that;
    preload: bool = False
    early: bool = False  # and whether it lets the next kernel start before its main loop.


@dataclass(frozen=True)
class AttentionTile:
    """A program of attention owns `span` tokens of one KV head, and reads `tokens` at a time."""

    span: int
    tokens: int
    stages: int = 3
    warps: int = 4
    preload: int = 0  # the cached tokens that it reads before it waits
    early: bool = False


def product_tile(batch: int, rows: int, width: int, gated: bool, hopper: bool) -> Tile | None:
    """None leaves the product to cuBLAS."""
    if batch == 1 and hopper:
        return _hopper_vector_tile(rows, width, gated)
    if batch == 1:
        return Tile(1, rows=2 if gated else 4, columns=1024, warps=4, prefetch=512)
    if batch <= 8:
        return Tile(8, rows=16, columns=128, warps=1, stages=6)
    # The remaining tiles need Hopper's shared memory.
    if batch > _LARGEST_BATCH or not hopper:
        return None
    if rows <= _FEW_ROWS and not gated:
        return Tile(32, rows=64, columns=128, warps=4, stages=6)
    return Tile(32 if batch <= 32 else 64, rows=64, columns=128, warps=4, stages=4)


def _hopper_vector_tile(rows: int, width: int, gated: bool) -> Tile:
    """Outside the gated product, QKV and the head widen their input, and the down projection narrows it."""
    if min(rows, width) <= _NARROW:
        if gated:
            return Tile(1, rows=4, columns=1024, warps=4, prefetch=0, preload=True, early=True)
        tile_rows, warps = (8, 4) if rows > width else (4, 4) if rows == width else (2, 8)
        return Tile(1, tile_rows, columns=2048, warps=warps, prefetch=512, preload=True, early=True)
    if gated:
        return Tile(1, rows=2, columns=2048, warps=4, prefetch=512, early=True)
    if rows < width:
        return Tile(1, rows=2, columns=1024, warps=4, preload=True)
    return Tile(1, rows=4, columns=1024, warps=4, prefetch=512, early=rows > width)


def attention_tile(kv_heads: int, context: int, head_dim: int, hopper: bool) -> AttentionTile:
    """`kv_heads` counts those of the whole batch."""
    tokens = _BLOCK_VALUES // max(head_dim, 64)
    if hopper and kv_heads <= _FEW_KV_HEADS:
        block, splits = 2 * tokens, min(_LARGE_PROGRAMS // kv_heads, MOST_SPLITS)
        span = math.ceil(context / (splits * block)) * block
        if span <= 4 * max(head_dim, 64):  # A longer one needs the pipeline.
            return AttentionTile(span, 128, stages=1, warps=block // 16, preload=block, early=head_dim <= 64)
    splits = max(1, min(_WANTED_PROGRAMS // kv_heads, context // _SHORTEST_SPAN, MOST_SPLITS))
    span = math.ceil(context / (splits * tokens)) * tokens
    return AttentionTile(span, tokens, stages=3 if kv_heads <= _MOST_DEEP_PROGRAMS else 2)
