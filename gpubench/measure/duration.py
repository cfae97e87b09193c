"""How long measuring will take, roughly: from each case's work, and a quick look at the device's speed."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from gpubench.measure import timers
from gpubench.measure.api import CACHE_MULTIPLE, DTYPES, Case, DeviceInfo
from gpubench.measure.devices.base import Device
from gpubench.store.manifest import BenchmarkPlan

# From the shipped runs' timestamps: starting a job, and setting up and checking a case.
JOB_S = 2.0
CASE_S = 0.02
# Starting Python and importing torch, as a stack does for each pass. Importing transformers takes as long.
INTERPRETER_S = 5.0
# One pass of a model's case, with its share of building the model.
MODEL_CASE_S = {"gpu": 0.8, "cpu": 2.0}
# Most cases run well under the roofs.
EFFICIENCY = 0.5
# Transfers, and calls that the host limits.
HOST_BYTES_PER_S = 20e9
WARM_UP_REPETITIONS = 3
# A clock may read no time at all for a short call.
LEAST_CALL_S = 1e-5
# The fastest counts: other work on the host can slow any one many times over.
TRIES = 3
FILLED_ITEMS = 2**24
# For a GPU that is not tried: between what an Ampere and a Hopper do, and what a CUDA context costs.
FLOPS_PER_SM_CYCLE = {"fp64": 128, "fp32": 256, "fp16": 2048, "bf16": 2048}
GPU_PROCESS_S = 0.55


@dataclass(frozen=True)
class Speed:
    """Rough rates, for planning only. They are never reported."""

    flops_per_s: dict[str, float]
    bytes_per_s: float
    fill_bytes_per_s: float  # of a set-up: a GPU draws random numbers, and a CPU copies one draw
    process_s: float  # to start using the device in a new process
    on_cpu: bool


def gauge(device: Device, info: DeviceInfo) -> Speed:
    """Takes about a second. Call it in a fork."""
    began = time.perf_counter()
    device.activate()
    on_cpu = info.facts.kind == "cpu"
    n = 512 if on_cpu else 2048
    rates, process_s = {}, 0.0

    def seconds(run: Callable[[], object]) -> float:
        return max(min(device.device_seconds(run) for _ in range(TRIES)), LEAST_CALL_S)

    for dtype in sorted(info.native_dtypes - {"fp8", "tf32"}):
        a = torch.ones(n, n, dtype=DTYPES[dtype], device=info.torch_device)
        device.host_seconds(partial(torch.mm, a, a))
        process_s = process_s or time.perf_counter() - began
        rates[dtype] = 2 * n**3 / seconds(partial(torch.mm, a, a))
    nbytes = min(CACHE_MULTIPLE * info.cache_bytes, info.free_bytes // 4)
    buffer = torch.ones(nbytes // 4, device=info.torch_device)
    bytes_per_s, sample = nbytes / seconds(buffer.sum), buffer[:FILLED_ITEMS]
    fill_s = seconds(sample.clone if on_cpu else sample.normal_)
    return Speed(rates, bytes_per_s, sample.nbytes / fill_s, process_s, on_cpu)


def guess(info: DeviceInfo) -> Speed | None:
    """A GPU's speed from its size, at no cost. Starts and set-ups take most of its time, so that will do."""
    facts = info.facts
    if not facts.sm_count:
        return None
    cycles_per_s = facts.sm_count * 1e6 * (facts.max_sm_clock_mhz or 1500)
    rates = {dtype: flops * cycles_per_s for dtype, flops in FLOPS_PER_SM_CYCLE.items()}
    rates |= dict.fromkeys(info.slow_dtypes, rates["fp32"] / 32)
    pins_per_s = 2e6 * (facts.max_memory_clock_mhz or 0) * (facts.memory_bus_bits or 0)
    bytes_per_s = pins_per_s / 8 or 1e12
    return Speed(rates, bytes_per_s, bytes_per_s / 8, GPU_PROCESS_S, on_cpu=False)


def _pass_seconds(case: Case, speed: Speed, repetitions: int) -> float:
    flops_per_s = speed.flops_per_s.get(str(case.params.get("dtype")), max(speed.flops_per_s.values()))
    bytes_per_s = HOST_BYTES_PER_S if "memory" in case.params else speed.bytes_per_s
    call_s = max(case.flops / flops_per_s, case.bytes / bytes_per_s) / EFFICIENCY
    floor_s = timers.REPETITION_S["host" if speed.on_cpu or case.timing == "wall" else "graph"]
    floor_s = timers.SUSTAINED_REPETITION_S if case.timing == "sustained" else floor_s
    waits_s = {"burst": timers.BURST_REST_S, "sustained": case.soak_s + timers.RECOVERY_S}.get(case.timing, 0)
    timed_s = max(
        (repetitions + WARM_UP_REPETITIONS) * max(call_s, floor_s), case.energy * timers.ENERGY_WINDOW_S
    )
    return CASE_S + case.memory_bytes / speed.fill_bytes_per_s + waits_s + timed_s


def estimate_seconds(plan: BenchmarkPlan, cases: Sequence[Case], speed: Speed) -> float:
    """For a whole benchmark, of which `cases` can run."""
    repetitions = math.ceil(plan.repetitions / plan.passes)
    processes_s = len({case.group for case in cases}) * speed.process_s
    return JOB_S + plan.passes * (
        processes_s + sum(_pass_seconds(case, speed, repetitions) for case in cases)
    )


def estimate_models_seconds(cases: int, passes: int, info: DeviceInfo) -> float:
    """For a benchmark of whole models, from the count of its cases alone."""
    return JOB_S + INTERPRETER_S + passes * cases * MODEL_CASE_S["cpu" if info.facts.kind == "cpu" else "gpu"]
