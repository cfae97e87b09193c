"""Whole language models."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gpubench.config.base import Counts, DtypeOrHalf, Section
from gpubench.config.families.record import Family, M, Profiled, always
from gpubench.config.modes import DECODE_MODES, GRAPH, host_paced


class ModelSpec(Section):
    """A model with its options. A plain string in the config is one with the defaults."""

    model: str  # a built-in shape, a Hugging Face name, a folder or a config.json
    weights: Literal["random", "pretrained"] | None = None  # pretrained for a name or a folder
    name: str | None = None  # what rows call it
    held_out: bool = False  # kept aside while the prediction method was made; its rows say so


Models = Annotated[list[str | ModelSpec], Field(min_length=1)]


class ModelDecodeSettings(Section):
    models: Models
    dtype: DtypeOrHalf
    modes: Annotated[list[Literal[*DECODE_MODES]], Field(min_length=1)]  # type: ignore[valid-type]
    batches: Counts
    contexts: Counts
    energy: bool


def _smallest_eager(cases: Sequence[M], _: float) -> list[M]:
    return sorted((c for c in cases if host_paced(c.params)), key=lambda c: c.bytes)[:1]


MODEL_DECODE = Family(
    name="model_decode",
    package="models",
    settings=ModelDecodeSettings,
    whole_machine=False,
    work="model",
    limit="roofline",
    roofs={},
    uncached=always,
    all_from_memory=False,
    libraries=("cudnn", "transformers"),
    sized=None,
    twin={"mode": GRAPH.name},
    axis=None,
    variant="mode",
    headline=lambda p: None if host_paced(p) else (-p["batch"], -p["context"]),
    profiled=Profiled(5, _smallest_eager),
    table="cases",
    second_rate="GB/s",
    figure="model_decode",
    look=1,
)


class ModelPrefillSettings(Section):
    models: Models
    dtype: DtypeOrHalf
    batches: Counts
    contexts: Counts


MODEL_PREFILL = Family(
    name="model_prefill",
    package="models",
    settings=ModelPrefillSettings,
    whole_machine=False,
    work="model",
    limit="roofline",
    roofs={},
    uncached=always,
    all_from_memory=False,
    libraries=("cudnn", "transformers"),
    sized=None,
    twin=None,
    axis=None,
    variant=None,
    headline=None,
    profiled=None,
    table="cases",
    second_rate="GB/s",
    figure=None,
    look=8,
)
