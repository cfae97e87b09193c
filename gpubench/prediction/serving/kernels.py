"""A card as an engine's kernels see it: a latency and a rate for each kind, from curves or roofs."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gpubench.analysis.results import Roofline
from gpubench.config.families import ATTENTION
from gpubench.prediction.curves import Unpredictable, curve_rows
from gpubench.prediction.hardware import Hardware, Rate
from gpubench.prediction.serving.refined import cache_bytes, line, measured_rates, refined

# What the shipped runs' kernels reach of their roofs. `python -m gpubench.report.efficiencies` writes it.
SHIPPED = Path(__file__).with_name("shipped_efficiencies.json")
# Products with up to this many rows wait for memory alone, and those with at least that many for arithmetic.
_FEW_ROWS, _MANY_ROWS = 8, 2048
_ROOF_OF = {
    **{f"{kind}_bytes_per_s": "memory" for kind in ("weights", "fp8", "cache", "latent")},
    **{f"{kind}flops_per_s": "wide" for kind in ("", "attention_", "packed_", "expert_", "expert_packed_")},
    **{f"{kind}flops_per_s": "fp8" for kind in ("fp8_", "expert_fp8_")},
}


@dataclass(frozen=True)
class Kernels:
    """Arithmetic is at the clock that the card sustains, since an engine never lets it rest."""

    small_s: float  # the least kernel
    product_s: float  # a product's latency
    attention_s: float  # decode attention's
    weights_bytes_per_s: float
    fp8_bytes_per_s: float
    cache_bytes_per_s: float
    latent_bytes_per_s: float
    attention_flops_per_s: float
    flops_per_s: float  # of 16-bit products
    fp8_flops_per_s: float
    packed_flops_per_s: float  # of those that unpack their weights
    expert_flops_per_s: float  # the same three, grouped
    expert_fp8_flops_per_s: float
    expert_packed_flops_per_s: float
    lent: bool = False  # the card's own roofs at the shipped runs' efficiencies, for want of curves


def kernels_of(target: Hardware) -> Kernels:
    """Raises Unpredictable."""
    if target.manifest.device.kind in ("cpu", "mps") or target.itemsize != 2:
        raise Unpredictable("Serving engines are predicted on NVIDIA and AMD GPUs, in 16 bits or fewer.")
    roofs, own = _roofs(target), _from_curves(target)
    lent = {key: share * roofs[_ROOF_OF[key]] for key, share in _shipped()["of_roof"].items()}
    rates = _shipped()["latency"] | lent | own
    if own:
        rates |= refined(rates, measured_rates(target.rows, own["flops_per_s"], roofs["memory"]))
    return Kernels(**rates, lent=not own)


def efficiencies(targets: Sequence[Hardware]) -> dict[str, dict[str, float]]:
    """What SHIPPED must hold, of runs that have all roofs and curves: the means of each figure."""

    def figures(target: Hardware) -> dict[str, dict[str, float]]:
        own, roofs = _from_curves(target), _roofs(target)
        own |= refined(own, measured_rates(target.rows, own["flops_per_s"], roofs["memory"]))
        stated = _known_roofs(replace(target, roofline=Roofline()))
        return {
            "latency": {key: own[key] for key in own if key not in _ROOF_OF},
            "of_roof": {key: own[key] / roofs[roof] for key, roof in _ROOF_OF.items()},
            "of_datasheet": {roof: roofs[roof] / rate.value for roof, rate in stated.items()},
            "of_burst": {"sustained": roofs["sustained"]},
        }

    each = [figures(target) for target in targets]
    return {
        part: {key: float(f"{statistics.mean(one[part][key] for one in each):.4g}") for key in keys}
        for part, keys in each[0].items()
    }


@cache
def _shipped() -> dict[str, dict[str, float]]:
    return json.loads(SHIPPED.read_bytes())


def _known_roofs(target: Hardware) -> dict[str, Rate]:
    """In bytes or FLOPs a second."""
    found = (
        ("memory", target.bandwidth_gbs, 1e9),
        ("wide", target.peak_tflops(target.dtype), 1e12),
        ("fp8", target.peak_tflops("fp8"), 1e12),
    )
    return {roof: replace(rate, value=rate.value * unit) for roof, rate, unit in found if rate}


def _roofs(target: Hardware) -> dict[str, float]:
    """As measured, or as a run would be expected to find them. `sustained` is a share of the burst."""
    roofs = {
        roof: rate.value * (1 if rate.measured else _shipped()["of_datasheet"][roof])
        for roof, rate in _known_roofs(target).items()
    }
    if not {"memory", "wide"} <= roofs.keys():
        raise Unpredictable(
            f"Serving needs the bandwidth and the {target.dtype} peak, from the benchmarks bandwidth and "
            "gemm_peak or from a datasheet."
        )
    return {"fp8": roofs["wide"], **roofs, "sustained": sustained_share(target)}


def sustained_share(target: Hardware) -> float:
    """Of the burst rate. A GPU that had no sustained load is taken to throttle as the shipped ones do."""
    peaks, sustained = target.roofline.peak_tflops, target.roofline.sustained_tflops
    kept = [sustained[dtype] / peaks[dtype] for dtype in sustained if dtype in peaks]
    is_gpu = target.manifest.device.kind in ("cuda", "rocm")
    return min(kept, default=_shipped()["of_burst"]["sustained"] if is_gpu else 1.0)


def _from_curves(target: Hardware) -> dict[str, float]:
    """Those fields of Kernels that the run's curves reach. A smoke run's are too short for any rate."""
    curves = curve_rows(row for row in target.rows if row.params.get("dtype") == target.dtype)
    products = [
        (row.params["rows"], row.params["inputs"] * row.params["outputs"], row.median_s)
        for row in curves.get("linear", ())
    ]
    streaming = line((2 * weights, seconds) for rows, weights, seconds in products if rows <= _FEW_ROWS)
    burst = [2 * rows * weights / seconds for rows, weights, seconds in products if rows >= _MANY_ROWS]
    if not streaming or not burst or "dense" not in curves:
        return {}
    roofs = _roofs(target)
    kept = roofs["sustained"]
    found = {
        "small_s": min(row.median_s for row in curves["dense"]),
        "product_s": streaming[0],
        "weights_bytes_per_s": min(streaming[1], roofs["memory"]),
        "flops_per_s": max(burst) * kept,
    }
    if decoding := line((cache_bytes(row), row.median_s) for row in curves.get("fused_attention", ())):
        found |= {"attention_s": decoding[0], "cache_bytes_per_s": min(decoding[1], roofs["memory"])}
    if rates := [row.flops / row.median_s for row in target.rows if row.traits is ATTENTION and row.credible]:
        found["attention_flops_per_s"] = max(rates) * kept
    return found
