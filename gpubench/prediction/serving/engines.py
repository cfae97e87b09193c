"""The constants of config/engines.yaml, which gives their meanings and sources."""

import statistics
from functools import cache

from gpubench.base import paths
from gpubench.base.textfile import own_yaml
from gpubench.config.base import Section

FILE = paths.CONFIG / "engines.yaml"
TYPICAL = "typical"


class Engine(Section):
    name: str
    memory_share: float
    of_free_memory: bool
    reserves_output: bool
    chunk_tokens: float
    mixes_prompts: bool
    one_shot_tokens: float
    fp8_cache: bool
    fuses_casts: bool
    # The rest is fitted.
    compute_share: float
    small_kernel_us: float
    routing_kernels: float
    step_us: float
    sequence_us: float
    eager_kernel_us: float
    request_ms: float
    expert_share: float
    routing_correlation: float
    expert_edge_columns: float
    queue_share: float


class PublishedAllReduce(Section):
    latency_us: float
    link_share: float


class Bands(Section):
    """Factors, up and down."""

    tpot: float
    ttft: float


class Constants(Section):
    engines: dict[str, Engine]
    all_reduce: dict[int, PublishedAllReduce]  # by the count of GPUs
    bands: Bands

    @property
    def typical(self) -> Engine:
        """Each constant's median over the engines."""
        each = [engine.model_dump(exclude={"name"}) for engine in self.engines.values()]
        return Engine(
            name=TYPICAL, **{key: statistics.median_low(one[key] for one in each) for key in each[0]}
        )


@cache
def constants() -> Constants:
    document = own_yaml(FILE)
    fitted = document["fitted"]
    shared = fitted.pop("shared")
    engines = {
        name: Engine(name=name, **stated, **fitted["engines"][name], **shared)
        for name, stated in document["engines"].items()
    }
    return Constants.model_validate(fitted | {"engines": engines})
