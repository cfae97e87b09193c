"""From AMD's counters to the figures that the tag rules read (config/rocprof_metrics.yaml)."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from statistics import fmean

from gpubench.base import paths
from gpubench.base.textfile import own_yaml
from gpubench.importers.ncu.counters import Kernel
from gpubench.importers.ncu.layouts import fold
from gpubench.store.manifest import Record

UNTRIED = (
    "No AMD card has run gpubench: these tags rest on AMD's published formulas alone. Read CU for SM, and "
    "workgroup for block. On an MI300, DRAM includes hits in the Infinity Cache."
)


class Architecture(Record):
    l2_channels_per_xcd: int
    l2_cycles_per_request: int


class CounterNames(Record):
    architectures: dict[str, Architecture]
    quantities: dict[str, list[dict[str, float]]]
    collect: dict[str, list[str]]

    @cached_property
    def counters(self) -> set[str]:
        return {fold(name) for sums in self.quantities.values() for weights in sums for name in weights}


@cache
def table() -> CounterNames:
    return CounterNames(**own_yaml(paths.CONFIG / "rocprof_metrics.yaml"))


@dataclass(frozen=True)
class Chip:
    architecture: str
    bandwidth_gbs: float | None
    cus: float | None
    xcds: float | None
    max_clock_mhz: float | None
    waves_per_cu: float | None


@dataclass
class Launch:
    name: str
    chip: Chip | None
    workgroups: float | None
    seconds: list[float]  # in each pass
    counters: dict[str, float] = field(default_factory=dict)  # by folded name

    def _quantities(self) -> dict[str, float]:
        return {
            key: sum(weight * self.counters[fold(name)] for name, weight in weights.items())
            for key, sums in table().quantities.items()
            for weights in reversed(sums)
            if all(fold(name) in self.counters for name in weights)
        }

    def _shares(self, counted: dict[str, float], seconds: float) -> dict[str, float]:
        """What was counted, in per cent of what the chip can do in the launch's time."""
        chip = self.chip
        if not (chip and chip.cus and (kind := table().architectures.get(chip.architecture))):
            return {}
        xcds = chip.xcds or 1
        # The counter of active cycles also runs while the profiler sets up, which can take ten times as long
        # as a short kernel. The top clock overstates the cycles of a throttled one.
        bounds = (counted.get("active_cycles", 0) / xcds, seconds * (chip.max_clock_mhz or 0) * 1e6)
        cycles = min(filter(None, bounds), default=0)
        units = {
            "vector_pct": ("vector_cycles", chip.cus),
            "tensor_pct": ("matrix_cycles", chip.cus),
            "l1_pct": ("l1_cycles", chip.cus),
            "lds_pct": ("lds_cycles", chip.cus),
            "l2_pct": ("l2_requests", xcds * kind.l2_channels_per_xcd / kind.l2_cycles_per_request),
            "occupancy_pct": ("wave_cycles", chip.cus * (chip.waves_per_cu or 0)),
        }
        # Counters and cycles come from different passes, so a share can pass 100%.
        shares = {
            key: min(100.0, 100 * counted[quantity] / (cycles * count))
            for key, (quantity, count) in units.items()
            if quantity in counted and cycles * count
        }
        if "dram_bytes" in counted and seconds and chip.bandwidth_gbs:
            shares["dram_pct"] = 100 * counted["dram_bytes"] / (seconds * chip.bandwidth_gbs * 1e9)
            shares["fabric"] = 1.0  # The bytes were counted on leaving the L2, not on reaching DRAM.
        return shares

    def kernel(self) -> Kernel:
        counted, seconds = self._quantities(), fmean(self.seconds or [0])
        if "dram_read_bytes" in counted and "dram_write_bytes" in counted:
            counted["dram_bytes"] = counted["dram_read_bytes"] + counted["dram_write_bytes"]
        sizes = {"duration_s": seconds, "grid_size": self.workgroups, "sm_count": self.chip and self.chip.cus}
        metrics = {key: value for key, value in sizes.items() if value}
        metrics |= {key: value for key, value in counted.items() if key.endswith(("_pct", "_bytes"))}
        metrics |= self._shares(counted, seconds)
        if lds := metrics.get("lds_pct"):  # The rules take the L1 and shared memory for one tier.
            metrics["l1_pct"] = max(lds, metrics.get("l1_pct", 0))
        # A side's busiest unit is known only if all its units are.
        sides = {
            "compute_pct": ("vector_pct", "tensor_pct"),
            "memory_pct": ("dram_pct", "l2_pct", "l1_pct", "lds_pct"),
        }
        for side, keys in sides.items():
            if all(key in metrics for key in keys):
                metrics[side] = max(metrics[key] for key in keys)
        return Kernel(name=self.name, metrics=metrics)

    def to_collect(self, *keys: str) -> str:
        """What is lacking for these figures of the rules. Empty if AMD's counters do not give them."""
        if not (names := [name for key in keys for name in table().collect.get(key, [])]):
            return ""
        if self.chip and self.chip.architecture not in table().architectures:
            return f"on a chip whose formulas are known ({', '.join(table().architectures)})"
        lacking = [name for name in names if fold(name) not in self.counters]
        needs = {
            f"--pmc {' '.join(lacking)} (in several passes, and give their folder)": lacking,
            "--kernel-trace": not self.seconds,
            "the agent_info.csv or sysinfo.csv that the profiler writes, beside this file": not self.chip,
            "with rocprof-compute, which records the bandwidth that no datasheet here gives": (
                "memory_pct" in keys and self.chip and not self.chip.bandwidth_gbs
            ),
        }
        return ", and ".join(need for need, unmet in needs.items() if unmet)
