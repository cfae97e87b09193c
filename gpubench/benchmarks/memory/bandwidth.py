"""The memory roof: copy, add and read, on buffers far larger than any cache."""

import math
from collections.abc import Iterator
from functools import partial

import torch

from gpubench.benchmarks.bulk import refilled
from gpubench.benchmarks.memory.stream import check_equal, check_sums
from gpubench.config.families.memory import BandwidthSettings
from gpubench.measure.api import CACHE_MULTIPLE, Case, Context, DeviceInfo, Workload

BUFFERS = {"copy": 2, "add": 3, "read": 1}
# Splits into one, two or three buffers of whole kernel blocks.
GRAIN_BYTES = 6 * 2**20
# The share of free memory that the buffers may take; the checks need a little more.
FREE_SHARE = 0.8


def total_bytes(settings: BandwidthSettings, device: DeviceInfo) -> int:
    """What the buffers of a case total.

    It shrinks by halves where memory is short, so that a small change in free memory changes no size.
    """
    wanted = settings.memory_fraction * (device.facts.memory_bytes or device.free_bytes)
    wanted = min(wanted, (settings.max_total_gb or math.inf) * 1e9)
    least = CACHE_MULTIPLE * device.cache_bytes
    while wanted > max(FREE_SHARE * device.free_bytes, least):
        wanted /= 2
    return math.ceil(max(wanted, least) / GRAIN_BYTES) * GRAIN_BYTES


def _buffers(context: Context, length: int, inputs: int, outputs: int = 0) -> list[torch.Tensor]:
    """Normal data, then NaN. The cases share one allocation: timing would wait for each release to clear."""
    if "memory" not in context.shared:
        context.shared["memory"] = torch.empty((inputs + outputs) * length, device=context.device)
    buffers = context.shared["memory"].view(-1, length).unbind()
    filled = [refilled(context, buffer) for buffer in buffers[:inputs]]
    return filled + [buffer.fill_(math.nan) for buffer in buffers[inputs:]]


def _read(implementation: str, length: int, context: Context) -> Workload:
    (source,) = _buffers(context, length, 1)
    if implementation == "triton":
        from gpubench.measure.devices.stream_kernels import reader

        call, sums = reader(source)
        return Workload(call, lambda: check_sums(sums, source))
    total = torch.full((1,), math.nan, device=context.device)
    return Workload(
        lambda: torch.sum(source, 0, keepdim=True, out=total), lambda: check_sums(total[None], source)
    )


def _copy(implementation: str, length: int, context: Context) -> Workload:
    source, out = _buffers(context, length, 1, 1)
    check = partial(check_equal, out, lambda chunk: chunk, source)
    if implementation == "triton":
        from gpubench.measure.devices.stream_kernels import copier

        return Workload(copier(source, out), check)
    return Workload(partial(out.copy_, source), check)


def _add(implementation: str, length: int, context: Context) -> Workload:
    a, b, out = _buffers(context, length, 2, 1)
    return Workload(partial(torch.add, a, b, out=out), partial(check_equal, out, torch.add, a, b))


def cases(settings: BandwidthSettings, device: DeviceInfo) -> Iterator[Case]:
    total = total_bytes(settings, device)
    if device.triton:
        import gpubench.measure.devices.stream_kernels  # noqa: F401 - once here, and not in each pass
    setups = {"copy": _copy, "add": _add, "read": _read}
    for op, implementation in [*((op, "torch") for op in BUFFERS), ("copy", "triton"), ("read", "triton")]:
        length = total // BUFFERS[op] // 4
        yield Case(
            name=op if implementation == "torch" else f"{op}_{implementation}",
            params={"op": op, "dtype": "fp32", "total_bytes": total},
            setup=partial(setups[op], implementation, length),
            timing="device",
            unit="GB/s",
            flops=0 if op == "copy" else length,
            bytes=total,
            implementation=implementation,
            memory_bytes=1.05 * total,
            capturable=False,  # A graph may hand a copy to the copy engines, and these calls need none.
            skip=device.triton_problem if implementation == "triton" and not device.triton else None,
        )
