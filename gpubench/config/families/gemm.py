"""Matrix products."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from gpubench.config.base import Count, Counts, Dtype, DtypeOrHalf, Positive, Section
from gpubench.config.families.record import Family, Params, Profiled, Sweep, always, never, spread

Data = Literal["normal", "uniform", "zero", "half_zero"]
Shape = tuple[Count, Count, Count]  # M, N, K


class GemmPeakSettings(Section):
    n: Count
    dtypes: Annotated[list[Dtype], Field(min_length=1)]
    sustained: list[DtypeOrHalf]
    soak_s: Annotated[Positive, Field(le=600)]
    search: bool | Literal["burst"]
    burst_shapes: list[Shape]
    sustained_shapes: list[Shape]


def is_square(params: Params) -> bool:
    """Is a peak's case the plain square product, and no shape that was picked for its speed?"""
    return not params.get("tuned") and params["m"] == params["n"] == params["k"]


def _is_peak(params: Params, regime: str) -> bool:
    """Other data draws less power, and so runs faster than real work does."""
    return bool(params.get("regime") == regime and params.get("data", "normal") == "normal")


GEMM_PEAK = Family(
    name="gemm_peak",
    package="gemm",
    settings=GemmPeakSettings,
    whole_machine=False,
    work="product",
    limit="roofline",
    roofs={
        "peak_tflops": lambda p: _is_peak(p, "burst"),
        "sustained_tflops": lambda p: _is_peak(p, "sustained"),
    },
    uncached=never,
    all_from_memory=False,
    libraries=(),
    sized=lambda p: ("m", "n", "k", "layout") if p.get("tuned") else None,
    twin=None,
    axis=None,
    variant=None,
    headline=lambda p: (p["n"],) if is_square(p) and p["dtype"] in ("fp32", "bf16", "fp8") else None,
    profiled=Profiled(2, lambda cases, _: spread(cases, 10), apart=True),
    table="cases",
    second_rate="GB/s",
    figure=None,
    look=6,
)


class GemmSweepSettings(Section):
    dtype: DtypeOrHalf
    sizes: Counts


GEMM_SWEEP = Family(
    name="gemm_sweep",
    package="gemm",
    settings=GemmSweepSettings,
    whole_machine=False,
    work="product",
    limit="roofline",
    roofs={},
    uncached=never,
    all_from_memory=False,
    libraries=(),
    sized=None,
    twin={"clock": "device"},
    axis="n",
    variant="clock",
    headline=None,
    profiled=Profiled(1, lambda cases, _: spread(cases, 5), apart=True),
    table="cases",
    second_rate="GB/s",
    figure=Sweep(
        "Matrix size n",
        "An n by n matrix product ({setting}). It is timed on the device's clock, and as a caller sees it. "
        "For small n, the gap between the two is the cost of launching.",
        setting="{dtype}",
        names={"device": "device time", "wall": "eager wall time"},
        columns=("dtype", "n", "timer"),
        x_base=2,
        y_scale="log",
        shows="tags",
    ),
    look=0,
)


class GemvDecodeSettings(Section):
    dtype: DtypeOrHalf
    width: Count
    batches: Counts


GEMV_DECODE = Family(
    name="gemv_decode",
    package="gemm",
    settings=GemvDecodeSettings,
    whole_machine=False,
    work="product",
    limit="roofline",
    roofs={},
    uncached=always,
    all_from_memory=True,
    libraries=(),
    sized=None,
    twin=None,
    axis="batch",
    variant=None,
    headline=lambda p: (-p["batch"],),
    profiled=Profiled(4, lambda cases, _: spread(cases, 4)),
    table="cases",
    second_rate="GB/s",
    figure="decode_ridge",
    look=2,
)


class LayerDecodeSettings(Section):
    model: str  # a dense shape of config/models.yaml
    layers: Count  # the fewest to take in turn; more where the cache asks for it
    dtypes: Annotated[list[DtypeOrHalf], Field(min_length=1)]
    batches: Counts


LAYER_DECODE = replace(
    GEMV_DECODE,
    name="layer_decode",
    settings=LayerDecodeSettings,
    work="other",
    variant="dtype",
    profiled=None,
    figure=Sweep(
        "Batch",
        "The products of a layer of {setting}. They are merged, and their weights are read from memory. "
        "The rate first grows with the batch, and levels off around the ridge of the model's layers.",
        setting="{model}",
        columns=("model", "dtype", "batch"),
        shows="ridges",
        x_base=2,
        y_scale="log",
    ),
    look=None,
)


class WorkloadSweepSettings(Section):
    dtype: DtypeOrHalf
    shapes: Annotated[list[Shape], Field(min_length=1)]


def _mostly_weights(p: Params) -> bool:
    """The second matrix is rotated where it is most of the traffic."""
    return bool(p["k"] * p["n"] >= p["m"] * (p["k"] + p["n"]))


WORKLOAD_SWEEP = Family(
    name="workload_sweep",
    package="gemm",
    settings=WorkloadSweepSettings,
    whole_machine=False,
    work="product",
    limit="roofline",
    roofs={},
    uncached=_mostly_weights,
    all_from_memory=False,
    libraries=(),
    sized=None,
    twin=None,
    axis=None,
    variant=None,
    headline=None,
    profiled=Profiled(10, lambda cases, _: spread(cases, 5)),
    table="cases",
    second_rate="GB/s",
    figure="workload_sweep",
    look=7,
)


class InputSweepSettings(Section):
    dtype: DtypeOrHalf
    n: Count
    data: Annotated[list[Data], Field(min_length=1)]
    soak_s: Annotated[Positive, Field(le=600)]


INPUT_SWEEP = Family(
    name="input_sweep",
    package="gemm",
    settings=InputSweepSettings,
    whole_machine=False,
    work="product",
    limit="roofline",
    roofs={},
    uncached=never,
    all_from_memory=False,
    libraries=(),
    sized=None,
    twin=None,
    axis=None,
    variant="data",
    headline=None,
    profiled=Profiled(11, lambda cases, _: spread(cases, 1)),
    table="cases",
    second_rate="GB/s",
    figure=Sweep(
        "Input data",
        "One matrix product ({setting}) on different data. Each bar has the clock "
        "and the power that the device held, where it reports them.",
        setting="{dtype}, n = {n}",
        columns=("dtype", "n", "data", "sm_clock_mhz", "power_w"),
        y_label="Sustained throughput",
    ),
    look=9,
)
