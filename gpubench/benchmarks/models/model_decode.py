"""One decode step of a transformers model with a static KV cache: eager, in a graph, and fused."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from gpubench.benchmarks.models.modes import PROCESSES, Runner
from gpubench.benchmarks.models.shared import subjects
from gpubench.config.families.models import ModelDecodeSettings
from gpubench.measure.api import GRAPHS_PER_PROCESS, Case, DeviceInfo


def cases(settings: ModelDecodeSettings, device: DeviceInfo) -> Iterator[Case]:
    for subject in subjects(settings.models, settings.dtype, device):
        for index, (runners, context, batches) in enumerate(_processes(settings)):
            # The cases that share a cache are neighbours, in either direction.
            for batch, runner in product(batches, runners):
                mode, details = runner.mode, subject.details(batch, batch, context)
                skip = subject.problem(context) or runner.problem(subject, context, device)
                yield Case(
                    name=f"{subject.name}_{mode.name}_b{batch}_c{context}",
                    params={"mode": mode.name, **subject.params(batch, context)},
                    setup=partial(runner.setup, subject, batch, context),
                    timing="wall" if mode.host_paced else "device",
                    unit="tokens/s",
                    flops=batch * subject.sizes.decode_flops(context),
                    bytes=details["weight_bytes"] + details["kv_bytes"],
                    items=batch,
                    implementation=runner.implementation,
                    memory_bytes=0 if skip else runner.memory_bytes(subject, batch, context),
                    group=f"{subject.name} {index}",
                    energy=settings.energy and not mode.host_paced,
                    capturable=False,
                    skip=skip,
                )


def _processes(settings: ModelDecodeSettings) -> Iterator[tuple[list[Runner], int, list[int]]]:
    """The modes, the context and the batches that share a process."""
    batches = list(dict.fromkeys(settings.batches))
    for together, context in product(PROCESSES, dict.fromkeys(settings.contexts)):
        runners = [runner for runner in together if runner.mode.name in settings.modes]
        for start in range(0, len(batches), GRAPHS_PER_PROCESS):
            yield runners, context, batches[start : start + GRAPHS_PER_PROCESS]
