"""The counters that tags rest on, and their names in Nsight Compute (config/ncu_metrics.yaml)."""

from functools import cache
from typing import Literal

from gpubench.base import paths
from gpubench.base.textfile import own_yaml
from gpubench.store.manifest import Record

Unit = Literal["s", "%", "byte", "byte/s", "Hz", ""]

COUNTER_ACCESS = (
    "Profile as root (in a container: with --cap-add=SYS_ADMIN), or have an administrator load the driver "
    "with NVreg_RestrictProfilingToAdminUsers=0; see https://developer.nvidia.com/ERR_NVGPUCTRPERM."
)
# The compute capabilities of chips that share the host's memory, and so have no `dram__` counters.
INTEGRATED = ("7.2", "8.7", "10.1", "11.0", "12.1")  # Xavier, Orin, Thor under both numbers, and GB10


class Counter(Record):
    key: str
    meaning: str
    unit: Unit = ""
    collect: str | None = None
    names: dict[str, str] = {}  # a further name -> where it is found
    phrase: str | None = None

    @property
    def all_names(self) -> list[str]:
        """In order of preference."""
        return [*([self.collect] if self.collect else []), *self.names]


class Kernel(Record):
    """One profiled launch. `metrics` is by Counter.key, in the counters' units."""

    name: str
    metrics: dict[str, float]
    launches: int = 1  # how many launches of a call it stands for

    @property
    def duration_s(self) -> float | None:
        return self.metrics.get("duration_s")


@cache
def counters() -> dict[str, Counter]:
    document = own_yaml(paths.CONFIG / "ncu_metrics.yaml")
    return {key: Counter(key=key, **entry) for key, entry in document.items()}


def metrics_option(*keys: str) -> str:
    """The option with which ncu collects these counters."""
    section = " (or --section SpeedOfLight)." if {"compute_pct", "memory_pct"} & set(keys) else ""
    return "--metrics " + ",".join(counters()[key].all_names[0] for key in keys) + section
