"""NVIDIA and AMD GPUs, which torch drives through the same `torch.cuda`."""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import torch

from gpubench.measure.api import Context, DeviceInfo, Unsupported
from gpubench.measure.devices.base import Description, Device
from gpubench.measure.devices.nvml import NvmlCard
from gpubench.store.manifest import UNKNOWN_CACHE_BYTES, DeviceFacts

# No GPU's clock is faster, so a spin of this many cycles a second lasts at least as long as asked.
_SPIN_CYCLES_PER_S = 3e9
# Covers recording the first event and launching one graph.
_MIN_LEAD_S = 60e-6
# For up to 0.2 s after 39 GB went back to the driver, an H200 moved memory about 12% slower, as it would
# while the driver clears the pages. Timing waits as long as clearing at this rate takes.
_RELEASED_BYTES_PER_S = 120e9
# The AMD chips that compute in a dtype, by how their names begin.
_AMD_DTYPES = {
    "bf16": ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"),
    "tf32": ("gfx94",),
    "fp8": ("gfx94", "gfx95", "gfx120"),
}


def nvidia_dtypes(capability: tuple[int, int]) -> frozenset[str]:
    """The dtypes with arithmetic of their own: bf16 and tf32 came with Ampere, fp8 with Ada."""
    since = {"fp64": (0, 0), "fp32": (0, 0), "fp16": (5, 3), "bf16": (8, 0), "tf32": (8, 0), "fp8": (8, 9)}
    return frozenset(dtype for dtype, first in since.items() if capability >= first)


def nvidia_slow_dtypes(capability: tuple[int, int]) -> frozenset[str]:
    """Only the data-centre chips, P100 to B200, have fp64 units in number."""
    return frozenset() if capability in ((6, 0), (7, 0), (8, 0), (9, 0), (10, 0)) else frozenset({"fp64"})


def _blas_backend() -> str:
    return str(torch.backends.cuda.preferred_blas_library()).rpartition(".")[2].lower()


def _cudnn_version() -> int | None:
    try:
        return torch.backends.cudnn.version()
    except RuntimeError:  # It also judges every visible card, and not just the one under test.
        return getattr(torch.backends.cudnn._cudnn, "getVersionInt", lambda: None)()


def _workspace() -> str:
    size = getattr(torch.backends.cuda, "blas_workspace_size", None)  # new in torch 2.13
    with suppress(RuntimeError, AttributeError):
        if size:
            return f"{size()} bytes"
    return os.environ.get("CUBLAS_WORKSPACE_CONFIG", "torch's default")


class CudaDevice(Device):
    device_clock = "events"

    def __init__(self, threads: int, index: int) -> None:
        super().__init__(threads)
        self.index = index
        self._capture_broke = False
        self._quiet_at = 0.0

    def _info(self, properties: Any, native: frozenset[str], triton: bool, **facts: Any) -> DeviceInfo:
        l2_bytes = getattr(properties, "L2_cache_size", 0) or None
        described = DeviceFacts(
            name=properties.name,
            uuid_hash=hashlib.sha256(str(properties.uuid).encode()).hexdigest()[:16],
            memory_bytes=properties.total_memory,
            l2_bytes=l2_bytes,
            sm_count=properties.multi_processor_count,
            **facts,
        )
        return DeviceInfo(
            facts=described,
            torch_device=f"cuda:{self.index}",
            free_bytes=self.free_bytes(),
            cache_bytes=described.last_level_cache_bytes or UNKNOWN_CACHE_BYTES,
            threads=self.threads,
            native_dtypes=native,
            emulated_dtypes=frozenset({"bf16"}) - native,
            graphs=True,
            triton=triton,
            discrete=not getattr(properties, "is_integrated", False),
        )

    def describe(self) -> Description:
        properties = torch.cuda.get_device_properties(self.index)
        capability = (properties.major, properties.minor)
        card = NvmlCard(str(properties.uuid))
        read = card.facts()
        info = self._info(
            properties,
            nvidia_dtypes(capability),
            triton=capability >= (8, 0),
            kind="cuda",
            compute_capability=f"{properties.major}.{properties.minor}",
            last_level_cache_bytes=getattr(properties, "L2_cache_size", 0) or None,
            mig="MIG" in properties.name or card.mig_enabled(),
            **{
                name.removeprefix("device."): value
                for name, value in read.items()
                if name.startswith("device.")
            },
        )
        cudnn = _cudnn_version()
        return Description(
            replace(info, slow_dtypes=nvidia_slow_dtypes(capability)),
            lock_name=f"gpu-{info.facts.uuid_hash}",
            driver=read["software.driver"],
            cudnn=str(cudnn) if cudnn else None,
            blas_backend=_blas_backend(),
            blas_workspace=_workspace(),
            unavailable={name: reason for name, reason in card.refusals.items() if name in read},
            sensor=partial(NvmlCard, str(properties.uuid)),
        )

    def load_driver(self) -> None:
        torch.cuda.init()  # It makes no context, so NVML does not count this process yet.

    def activate(self) -> None:
        super().activate()
        torch.cuda.set_device(self.index)

    def context(self, info: DeviceInfo, seed: int) -> Context:
        if not info.triton:
            # Torch 2.13 has Triton kernels for some eager operators, such as the `bmm` of a rotary embedding.
            with suppress(ImportError, AttributeError):
                import_module("torch.backends.python_native").triton.enabled = False
        return super().context(info, seed)

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.index)[0]

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def release_memory(self) -> None:
        held = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        self.note_release(held - torch.cuda.memory_reserved())

    def note_release(self, nbytes: float) -> None:
        self._quiet_at = max(self._quiet_at, self.now_s()) + nbytes / _RELEASED_BYTES_PER_S

    def wait_until_quiet(self) -> None:
        self.rest(max(0.0, self._quiet_at - self.now_s()))

    def device_seconds(self, run: Callable[[], object], lead_s: float = 0.0) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.synchronize()
        # The device spins while the host queues the work, so the events see none of the host's time.
        torch.cuda._sleep(int((lead_s + _MIN_LEAD_S) * _SPIN_CYCLES_PER_S))
        start.record()
        run()
        end.record()
        self.synchronize()
        return start.elapsed_time(end) / 1e3

    @cached_property
    def _capture_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()

    def capture(self, run: Callable[[], object]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        self.graphs_captured += 1
        self.synchronize()
        self.release_memory()  # A graph has a pool of its own, and cannot reclaim cached blocks.
        try:
            with torch.cuda.stream(self._capture_stream), warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always")
                self._record(graph, run)
        except RuntimeError as error:
            if self._capture_broke:
                self._end_broken_capture()
            if self.is_out_of_memory(error):
                raise
            raise Unsupported(f"it cannot be captured in a graph: {str(error).splitlines()[0]}") from None
        if any("Graph is empty" in str(warning.message) for warning in warned):
            raise Unsupported("it cannot be captured in a graph: it queues nothing on the current stream")
        return graph.replay

    def _record(self, graph: torch.cuda.CUDAGraph, run: Callable[[], object]) -> None:
        graph.capture_begin()
        try:
            # Torch then refuses a wait for the device itself, before the driver voids the capture.
            torch.cuda.set_sync_debug_mode("error")
            run()
        finally:
            torch.cuda.set_sync_debug_mode("default")
            self._capture_broke = True
            graph.capture_end()
            self._capture_broke = False

    def _end_broken_capture(self) -> None:
        """Torch's random generator refuses to work until a capture has ended well, so make one that does."""
        graph, cell = torch.cuda.CUDAGraph(), torch.empty(1, device=self.index)
        with suppress(RuntimeError), torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            cell.zero_()
            graph.capture_end()

    def is_healthy(self) -> bool:
        return not self._capture_broke

    def peak_memory_bytes(self, run: Callable[[], object]) -> float | None:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return float(torch.cuda.max_memory_allocated() - before)


class RocmDevice(CudaDevice):
    """An AMD GPU. It makes no NVML call, so it has no telemetry."""

    def describe(self) -> Description:
        properties = torch.cuda.get_device_properties(self.index)
        architecture = properties.gcnArchName.split(":")[0]
        native = {"fp64", "fp32", "fp16"}
        native |= {dtype for dtype, chips in _AMD_DTYPES.items() if architecture.startswith(chips)}
        # The Infinity Cache behind the L2 is not reported, so buffers are sized for the largest there is.
        info = self._info(properties, frozenset(native), True, kind="rocm", compute_capability=architecture)
        return Description(
            info,
            lock_name=f"gpu-{info.facts.uuid_hash}",
            blas_backend=_blas_backend(),
            blas_workspace=_workspace(),
            other_reason="gpubench does not read it on ROCm",
        )
