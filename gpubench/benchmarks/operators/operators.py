"""Cost curves for the operators of a language model's step, and the host's cost for each. No model is run.

A row's params name its `curve` and its point on it. `gpubench.prediction` reads them.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial

from gpubench.benchmarks.operators import block, fused
from gpubench.benchmarks.operators import grid as grids
from gpubench.benchmarks.operators.kernels import HOST_CURVES, Curve, Point, curves
from gpubench.benchmarks.operators.pool import STEP_BYTES, Pool, age, pool_bytes_for
from gpubench.config.families.operators import OperatorsSettings
from gpubench.measure.api import (
    DTYPES,
    GRAPHS_PER_PROCESS,
    Case,
    Context,
    DeviceInfo,
    Timing,
    Workload,
)
from gpubench.operators.recorder import record

# Launching a graph costs some microseconds, so a small operator is captured this many times.
_CALLS = 64
# An operator that moves this much needs no company in its graph.
_GRAPH_BYTES = 400e6
# The host's cost is timed over about as much Python as one step of a model has. Queued layers are few, so
# that the host has queued them all before the device starts. In a graph, there are enough to flush the cache.
_FIXED_LAYERS = {"host": 32, "block_queued": 4}
# A single operator is called this many times before the synchronize, which then counts for little.
_HOST_CALLS = 200
# The curves need hundreds of graphs, so their process is aged first. A model's graph is among the first of
# its process: the few cases of the other process show what that saves.
_AGED, _FRESH = "aged", "fresh"
# The made-up layers are timed in four ways: in a graph of either process, queued ahead of the device without
# a graph, and by an eager caller's clock.
_BLOCK_CURVES: dict[str, tuple[Timing, str]] = {
    "block": ("device", _AGED),
    "block_fresh": ("device", _FRESH),
    "block_queued": ("device", _FRESH),
    "host": ("wall", _FRESH),
}
_USUAL_BATCH = 8


def _setup(
    build: Callable[[Pool], Workload], dtype: str, size: int, group: str, context: Context
) -> Workload:
    if group == _AGED:
        age(context)
    return build(Pool.of(context, DTYPES[dtype], size))


def curve_case(
    name: str, curve: Curve, point: Point, dtype: str, device: DeviceInfo, spare_bytes: int = 0
) -> Case:
    work, itemsize = curve.work(**point), DTYPES[dtype].itemsize
    nbytes, cold_bytes = work.elements * itemsize, work.cold_elements * itemsize
    pool_bytes = pool_bytes_for(device, nbytes + spare_bytes, cold_bytes > 0)
    # A graph replays the slices that it captured, so it must hold enough of them to flush the cache.
    calls = max(min(_CALLS, math.ceil(_GRAPH_BYTES / nbytes)), device.copies(cold_bytes) if cold_bytes else 1)

    return Case(
        "_".join([name, dtype, "x".join(map(str, point.values()))]),
        {"curve": name, "dtype": dtype, **point},
        partial(_setup, partial(curve.build, **point), dtype, pool_bytes, _AGED),
        "device",
        "us",
        flops=work.flops,
        bytes=nbytes,
        memory_bytes=pool_bytes + 2 * nbytes,
        group=_AGED,
        calls=calls if device.graphs else None,
        compiles=curve.compiles and device.graphs,
    )


def _host_case(name: str, curve: Curve, dtype: str) -> Case:
    work = curve.work()
    return Case(
        f"{name}_{dtype}",
        {"curve": name, "dtype": dtype},
        partial(_setup, curve.build, dtype, STEP_BYTES, _FRESH),
        "wall",
        "us",
        flops=work.flops,
        bytes=work.elements * DTYPES[dtype].itemsize,
        group=_FRESH,
        calls=_HOST_CALLS,
    )


def _block_case(curve: str, width: int, batch: int, dtype: str, device: DeviceInfo) -> Case:
    timing, group = _BLOCK_CURVES[curve]
    shape, itemsize = block.SHAPES[width], DTYPES[dtype].itemsize
    layer_bytes = (shape.weights + shape.cached(batch)) * itemsize
    layers = _FIXED_LAYERS.get(curve) or max(2, device.copies(layer_bytes))
    pool_bytes = pool_bytes_for(device, layer_bytes, cold=False)

    def build(pool: Pool) -> Workload:
        stack = block.Stack(pool, shape, batch, layers)
        details = {"layers": layers, "trace": record(stack.first_layer).to_json()}
        return Workload(stack, stack.check, details=details)

    return Case(
        f"{curve}_{dtype}_{batch}x{width}",
        {"curve": curve, "dtype": dtype, "batch": batch, "width": width},
        partial(_setup, build, dtype, pool_bytes, group),
        timing,
        "us",
        flops=layers * 2 * batch * (shape.weights + 2 * block.CONTEXT * shape.width),
        bytes=layers * layer_bytes,
        memory_bytes=pool_bytes + (layers + 3) * layer_bytes,
        group=group,
        calls=1,
        capturable=curve != "block_queued",
    )


def cases(settings: OperatorsSettings, device: DeviceInfo) -> Iterator[Case]:
    dtype = device.resolve_dtype(settings.dtype)
    grid = (grids.CPU if device.facts.kind == "cpu" else grids.GPU)[settings.grid]
    known = curves(DTYPES[dtype].itemsize)
    found = [curve_case(name, known[name], point, dtype, device) for name, point in grids.points(grid)]
    found += [_block_case("block", w, batch, dtype, device) for w in grid.blocks for batch in grid.batches]
    if device.graphs:  # without graphs, the device's clock already holds the host's time
        widths = grid.blocks[:GRAPHS_PER_PROCESS]
        found += [_block_case("block_fresh", width, _USUAL_BATCH, dtype, device) for width in widths]
        found += [_block_case("block_queued", widths[-1], _USUAL_BATCH, dtype, device)]
        found += [_block_case("host", grid.blocks[0], batch, dtype, device) for batch in (1, _USUAL_BATCH)]
        found += [_host_case(name, curve, dtype) for name, curve in HOST_CURVES.items()]
    problem = "a model's activations are never in fp8" if dtype == "fp8" else device.dtype_problem(dtype)
    yield from (dataclasses.replace(case, skip=problem) for case in found)
    yield from fused.cases(settings, device)
