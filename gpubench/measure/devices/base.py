"""The interface that every kind of device stands behind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from gpubench.measure.api import Case, Context, DeviceInfo, Unsupported, Workload
from gpubench.measure.telemetry import Sensor


@dataclass(frozen=True)
class Description:
    """What a device says of itself. It is read in a fork, and travels back by pickle."""

    info: DeviceInfo
    lock_name: str  # the same in every process that would use this device
    driver: str | None = None
    cudnn: str | None = None
    blas_backend: str | None = None
    blas_workspace: str | None = None
    unavailable: dict[str, str] = field(default_factory=dict)  # manifest field -> why it is null
    other_reason: str = "does not apply to this device"  # why any other field is null
    sensor: Callable[[], Sensor] = Sensor


class Device(ABC):
    """Creating one touches no hardware. The defaults suit a device that works while its caller waits."""

    device_clock = "host"  # what `device_seconds` reads
    graphs_captured = 0  # by this process

    def __init__(self, threads: int) -> None:
        self.threads = threads

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    def load_driver(self) -> None:
        """The part of `activate` that may go on while another process of ours is on the device."""
        return

    def activate(self) -> None:
        """Make this the device of the present process."""
        torch.set_num_threads(self.threads)

    def synchronize(self) -> None:
        return

    def release_memory(self) -> None:
        return

    def note_release(self, nbytes: float) -> None:
        """This much has just gone back to the driver."""
        return

    def wait_until_quiet(self) -> None:
        """Wait for work that the device does by itself, and that no synchronize covers."""
        return

    def now_s(self) -> float:
        return time.perf_counter()

    def rest(self, seconds: float) -> None:
        time.sleep(seconds)

    def host_seconds(self, run: Callable[[], object]) -> float:
        """How long a caller waits for `run` and the work that it queues."""
        self.synchronize()
        start = self.now_s()
        run()
        self.synchronize()
        return self.now_s() - start

    def device_seconds(self, run: Callable[[], object], lead_s: float = 0.0) -> float:
        """How long the device works on what `run` queues, given that queueing it takes `lead_s`."""
        return self.host_seconds(run)

    def capture(self, run: Callable[[], object]) -> Callable[[], None]:
        raise Unsupported("this device has no graphs")

    def peak_memory_bytes(self, run: Callable[[], object]) -> float | None:
        """The most memory that `run` holds at once, beyond what was held before it."""
        return None

    def is_healthy(self) -> bool:
        """False once a failure may have left this process's device state unfit for measuring."""
        return True

    def is_out_of_memory(self, error: BaseException) -> bool:
        phrases = ("out of memory", "can't allocate memory", "cannot allocate memory", "_alloc_failed")
        return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
            isinstance(error, RuntimeError) and any(phrase in str(error).lower() for phrase in phrases)
        )

    def context(self, info: DeviceInfo, seed: int) -> Context:
        return Context(info, seed, self.synchronize, self.capture, self.release_memory)

    def prepare(self, case: Case, context: Context) -> Workload:
        """Set a case up, from the same seed in every pass."""
        torch.manual_seed(context.seed)
        return case.setup(context)
