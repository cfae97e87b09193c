"""What a benchmark declares. The harness owns warm-up, order, cache policy, timing and telemetry."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from gpubench.store.manifest import DeviceFacts

Timing = Literal["device", "wall", "burst", "sustained", "cold", "reported", "process"]
"""
device     the device's own time for a call, with no launch gaps: calls are replayed from a graph
wall       the time that an eager caller waits, up to a final synchronize
burst      device time in the first 100 ms of load after a rest
sustained  device time after seconds of unbroken load
cold       wall time of one call, with `reset` before each
reported   what a command says that it took
process    a command's whole process, from its start to its exit
"""

Unit = Literal["GB/s", "TFLOP/s", "tokens/s", "us", "ms"]
Scalar = str | int | float | bool | None

DTYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
}

# The cache policy: data that must come from memory rotates over copies that total this many times the
# last-level cache. The cache's replacement is not strictly least-recently-used, so twice is too few.
CACHE_MULTIPLE = 4

# On Hopper, from the fourth graph that a process captures on, each change of kernel takes 0.35 us longer:
# mostly from about the sixth replay, but in some graphs at once. Cases of short kernels therefore share a
# process (`Case.group`) with at most this many graphs.
GRAPHS_PER_PROCESS = 3


class ExperimentError(RuntimeError):
    """The user's code failed. Its traceback has been shown, and the message holds no path."""


class Unsupported(Exception):
    """Raised by a set-up or a call: this device or stack cannot run the case. It is not tried again."""


@dataclass(frozen=True)
class DeviceInfo:
    """What a benchmark may know of the device when it declares its cases."""

    facts: DeviceFacts
    torch_device: str  # "cuda:0", "mps" or "cpu"
    free_bytes: int
    cache_bytes: int  # the last-level cache; a generous guess where the device does not tell
    threads: int
    native_dtypes: frozenset[str]  # keys of DTYPES that the hardware computes in
    emulated_dtypes: frozenset[str]  # those that run, but through another
    graphs: bool  # calls can be captured and replayed
    triton: bool  # Triton kernels compile for it
    discrete: bool  # it has memory of its own, across a link
    caches_memory: bool = True  # torch keeps freed blocks for the next allocation
    slow_dtypes: frozenset[str] = frozenset()  # native, but at a thirtieth of fp32's rate or less
    triton_problem: str = "Triton kernels do not run on this device"  # where `triton` is false

    def torch_dtype(self, name: str) -> torch.dtype:
        """An MI300 has an fp8 of its own, and multiplies no other."""
        own = name == "fp8" and (self.facts.compute_capability or "").startswith("gfx94")
        return torch.float8_e4m3fnuz if own else DTYPES[name]

    def copies(self, nbytes: float) -> int:
        """How many copies of `nbytes` to rotate over, so that none is still cached when its turn comes."""
        return max(1, math.ceil(CACHE_MULTIPLE * self.cache_bytes / nbytes))

    def half_dtype(self) -> str:
        """The precision that models run in here."""
        return next((name for name in ("bf16", "fp16") if name in self.native_dtypes), "fp32")

    def resolve_dtype(self, dtype: str) -> str:
        """A config's dtype, with `half` as what it means here."""
        return self.half_dtype() if dtype == "half" else dtype

    def dtype_problem(self, dtype: str) -> str | None:
        """Why `dtype` is not measured here, or None."""
        if dtype in self.native_dtypes:
            return None
        if dtype in self.emulated_dtypes:
            return f"{dtype} is only emulated on this device"
        return f"this device has no {dtype} arithmetic"


@dataclass(frozen=True)
class Check:
    """The outcome of a correctness check."""

    correct: bool
    error: float | None = None
    tolerance: float | None = None
    reason: str | None = None

    @classmethod
    def close(cls, actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> "Check":
        """Is |actual - expected| / |expected| within `tolerance`? A NaN never is."""
        if actual.shape != expected.shape:
            shapes = f"shape {tuple(actual.shape)}, where {tuple(expected.shape)} is expected"
            return cls(False, None, tolerance, f"the result has {shapes}")
        where = "cpu" if actual.device.type == "mps" else actual.device  # MPS has no float64
        actual, expected = actual.detach().to(where).double(), expected.detach().to(where).double()
        error = float((actual - expected).norm() / expected.norm().clamp_min(1e-300))
        if not math.isfinite(error):
            return cls(False, None, tolerance, "the result is not finite")
        if error > tolerance:
            return cls(False, error, tolerance, f"relative error {error:.2g} is above {tolerance:.2g}")
        return cls(True, error, tolerance)


@dataclass(frozen=True)
class Workload:
    """A case, set up on the device.

    `call` is what is timed; several are taken in rotation (see `DeviceInfo.copies`). `check` runs after
    the timing. `reset` runs untimed before each repetition, which then has a single call. `details` is
    stored with the rows as JSON, read after `check`. `flops` and `bytes` stand in for the case's, and
    `params` add to its, where only the set-up can know them.
    """

    call: Callable[[], object] | Sequence[Callable[[], object]]
    check: Callable[[], Check]
    reset: Callable[[], object] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    flops: float | None = None
    bytes: float | None = None
    params: Mapping[str, Scalar] = field(default_factory=dict)

    @property
    def rotation(self) -> list[Callable[[], object]]:
        return [self.call] if callable(self.call) else list(self.call)

    @property
    def first_call(self) -> Callable[[], object]:
        return self.rotation[0]


@dataclass(frozen=True)
class Context:
    """What a set-up is given. Torch's random generators are seeded just before it."""

    info: DeviceInfo
    seed: int
    synchronize: Callable[[], None]
    # Records a call in a graph, and returns what replays it. Run the call once before. Raises Unsupported.
    capture: Callable[[Callable[[], object]], Callable[[], None]]
    # Gives the allocator's cached blocks back to the driver.
    release_memory: Callable[[], None]
    # Lives as long as the process: the cases of one group keep here what they share, such as a model.
    shared: dict[str, Any] = field(default_factory=dict)
    # The params that this case recorded in an earlier pass, so that a choice made then is kept.
    earlier: Mapping[str, Scalar] = field(default_factory=dict)
    # Its details from that pass, so that what is slow to find out and cannot change is found out once.
    earlier_details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return torch.device(self.info.torch_device)

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32, std: float = 1.0) -> torch.Tensor:
        """Seeded normal data. Power, and so speed, depends on the data, so it must survive the cast."""
        drawn = dtype if dtype.itemsize > 1 else torch.bfloat16
        data = torch.empty(shape, dtype=drawn, device=self.device).normal_(0.0, std).to(dtype)
        sample = data.view(-1)[:4096].float()
        if not bool(sample.isfinite().all() & sample.any()):
            raise ValueError(f"normal data with a deviation of {std:g} is zero or not finite in {dtype}")
        return data


@dataclass(frozen=True)
class Case:
    """One thing to time. `flops`, `bytes` (compulsory traffic) and `items` (tokens) are for one call."""

    name: str  # the same on every device that does the same work
    params: Mapping[str, Scalar]
    setup: Callable[[Context], Workload]
    timing: Timing
    unit: Unit  # of the reported value
    flops: float = 0.0
    bytes: float = 0.0
    items: float = 0.0
    implementation: str = "torch"
    memory_bytes: float = 0.0  # what the set-up needs; with less free, the case is recorded as not fitting
    group: str = ""  # in each pass, the cases of a group share one fresh process
    calls: int | None = None  # calls in a repetition, where the harness is not to choose
    soak_s: float = 3.0  # the unbroken load before a sustained timing
    capturable: bool = True  # False: device time comes from events around the calls, with no graph
    energy: bool = False  # repeat for long enough to read the energy counter
    peak_memory: bool = False  # record the most memory that a call takes
    compiles: bool = False  # its first call on a machine compiles kernels, which a cache on disk then keeps
    skip: str | None = None  # why this device cannot run it
