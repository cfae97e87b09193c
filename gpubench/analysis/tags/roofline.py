"""The tag of a row without counters: from the roofs, the launch ceiling, and device against wall time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpubench.analysis.links import best_link_gbs
from gpubench.analysis.results import Row, Tag
from gpubench.analysis.tags.evidence import Step, Use, Verdict
from gpubench.analysis.tags.position import Ceilings
from gpubench.analysis.tags.thresholds import ABOVE_ROOF, BUSY, DOMINANT, IMPOSSIBLE, SATURATED, percent
from gpubench.base.errors import UserError
from gpubench.base.numbers import counted, duration, figures
from gpubench.operators.model import Trace

# Work that the roofs would finish within this many launches is over before it fills the device.
FILLING_LAUNCHES = 10
# ... but a call that lasts this many is held up by more than its small size.
LONG_LAUNCHES = 50
# A neighbour tells how time grows with size if its bytes differ by this factor. Nearer ones show noise.
OTHER_SIZE = 1.5
# The side of a typical block's tile of a matrix product's result.
TILE = 128

_Outcome = tuple[Tag, str | None, str]  # tag, limiter, reason


@dataclass(frozen=True)
class _Launches:
    """How much of a row's time its launches explain."""

    share: float
    clause: str
    numbers: dict[str, float]


def _clause(use: Use) -> str:
    if use.share is None:
        return f"{use.resource} runs at {figures(use.rate)} {use.unit}, but {use.source}"
    return (
        f"{'the ' if use.resource == 'link' else ''}{use.resource} is at {percent(use.share)} of {use.source}"
    )


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _operators(row: Row) -> int:
    """How many operators a call launches, where it recorded that; else 1. Views cost only the host time."""
    try:
        operators = Trace.from_json(row.details["trace"]).operators
        count = sum(each.count for each in operators if row.on_host_clock or each.name != "view")
        return max(1, count * int(row.details.get("layers", 1)))
    except (KeyError, ValueError, TypeError, UserError):
        return 1


def _launch_s(row: Row, ceilings: Ceilings) -> float | None:
    roofline = ceilings.roofline
    eager = row.on_host_clock or ceilings.facts.kind == "cpu"
    launch_us = roofline.launch_us if eager else roofline.graph_launch_us
    return launch_us / 1e6 if launch_us else None


def _launches(row: Row, twin: Row | None, ceilings: Ceilings) -> _Launches | None:
    found = []
    if twin and twin.median_s < row.median_s:
        clause = (
            f"the device needs {duration(twin.median_s)} ({twin.case}) of the {duration(row.median_s)} waited"
        )
        found.append(_Launches(1 - twin.median_s / row.median_s, clause, {"device_s": twin.median_s}))
    if launch_s := _launch_s(row, ceilings):
        count = _operators(row)
        what = "an empty launch takes" if count == 1 else f"{count} operators, as empty launches, take"
        clause = f"{what} {duration(count * launch_s)}, and the call {duration(row.median_s)}"
        found.append(_Launches(count * launch_s / row.median_s, clause, {"launch_s": launch_s}))
    return max(found, key=lambda launches: launches.share, default=None)


def _grows_with_size(row: Row, beside: Sequence[Row]) -> bool:
    """Is the time in proportion to the bytes, by all neighbours? A device with room takes more for free."""
    shares = [
        (other.median_s / row.median_s - 1) / (other.bytes / row.bytes - 1)
        for other in beside
        if row.bytes and not 1 / OTHER_SIZE < other.bytes / row.bytes < OTHER_SIZE
    ]
    return min(shares, default=0.0) >= SATURATED


def _too_small(row: Row, beside: Sequence[Row], busiest: float, ceilings: Ceilings) -> str | None:
    """Why the work cannot fill the device, if it seems so."""
    m, n, sms = row.params.get("m"), row.params.get("n"), ceilings.facts.sm_count
    if isinstance(m, int) and isinstance(n, int) and "k" in row.params and sms:
        tiles = math.ceil(m / TILE) * math.ceil(n / TILE)
        if tiles < sms:
            return f"its result is {counted(tiles, 'tile')} of {TILE} x {TILE}, for {sms} SMs"
    if not (launch_s := _launch_s(row, ceilings)):
        return None
    if (count := _operators(row)) > 1:
        short = row.median_s / count < FILLING_LAUNCHES * launch_s
        return f"its {count} operators last {duration(row.median_s / count)} on average" if short else None
    at_roof_s = busiest * row.median_s
    brief = at_roof_s < FILLING_LAUNCHES * launch_s and row.median_s < LONG_LAUNCHES * launch_s
    if brief and not _grows_with_size(row, beside):
        return f"at the roof its work would last only {duration(at_roof_s)}"
    return None


def _level_transfer(row: Row, link: Use, ceilings: Ceilings) -> _Outcome | None:
    """Where even the fastest transfer leaves the link short of full, one near it has the same limit."""
    best_gbs = best_link_gbs(row, ceilings.roofline)
    if not best_gbs or not link.roof or not best_gbs / link.roof < SATURATED <= link.rate / best_gbs:
        return None
    found = f"{_clause(link)}, and pinned transfers level off at {percent(best_gbs / link.roof)}"
    if best_gbs / link.roof < BUSY:
        return "SW-bound", "latency-bound", f"Latency-bound, or held back by the host: {found}."
    return "Mixed", None, f"Unsettled: {found}. The roofs cannot tell packet overhead from a slow host."


def _launch_bound(launches: _Launches | None) -> _Outcome | None:
    if launches and launches.share >= DOMINANT:
        return "SW-bound", "launch-bound", f"Launch-bound: {launches.clause}."
    return None


def _software(row: Row, beside: Sequence[Row], top: Use, ceilings: Ceilings) -> _Outcome:
    busiest = f"{_clause(top)}, and nothing is busier"
    if row.params.get("memory") == "pageable" and top.resource == "link":
        return (
            "SW-bound",
            "latency-bound",
            f"Latency-bound: the link waits for the host's staging copy; {busiest}.",
        )
    if small := _too_small(row, beside, top.share or 0.0, ceilings):
        return "SW-bound", "underfilled", f"Underfilled: {small}; {busiest}."
    return "SW-bound", "latency-bound", f"Latency-bound, or doing more than the compulsory work: {busiest}."


def _by_design(row: Row) -> _Outcome | None:
    """The cases that are made to time the host or a launch, and nothing else."""
    if row.traits.limit == "launch":
        return "SW-bound", "launch-bound", "Launch-bound: its kernels do next to no work."
    if row.traits.limit == "allocator":
        return "SW-bound", "latency-bound", "Latency-bound: it waits for the allocator, and computes nothing."
    if row.is_host_call:
        return "SW-bound", "launch-bound", "Launch-bound: it times the host's cost of one tiny operator."
    return None


def _unknown_source(cache: Use, dram: Use) -> _Outcome:
    if (dram.share or 0.0) > ABOVE_ROOF:
        found = f"it outruns DRAM, so a cache serves some or all of its data; {_clause(cache)}"
    else:
        found = f"its data may come from a cache or DRAM, and {_clause(dram)}"
    return "Mixed", None, f"Unsettled: {found}."


def _outcome(
    row: Row, beside: Sequence[Row], uses: Sequence[Use], launches: _Launches | None, ceilings: Ceilings
) -> _Outcome:
    if known := _by_design(row):
        return known
    if not uses:
        undeclared = "Unsettled: the case declares neither FLOPs nor bytes, so no roof applies."
        return _launch_bound(launches) or ("Mixed", None, undeclared)
    if row.traits.limit == "host link" and (level := _level_transfer(row, uses[0], ceilings)):
        return level
    # Where a cache may hold the data, the DRAM roof can clear memory of blame, but cannot convict it.
    cache = next((use for use in uses if use.resource not in ("compute", "DRAM", "link")), None)
    dram = next((use for use in uses if use.resource == "DRAM"), None)
    certain = [use for use in uses if not (cache and use is dram)]
    top = max(certain, key=lambda use: use.share or 0.0)
    if (top.share or 0.0) > IMPOSSIBLE:
        return "Mixed", None, f"Unsettled: {_clause(top)}, so the declared work or the roof is wrong."
    if (top.share or 0.0) >= SATURATED:
        return (
            "HW-compute" if top.resource == "compute" else "HW-memory",
            top.resource,
            _sentence(_clause(top)),
        )
    if (top.share or 0.0) >= BUSY:
        return "Mixed", None, f"Unsettled: {_clause(top)}."
    if by_launches := _launch_bound(launches):
        return by_launches
    far_from_dram = dram is not None and dram.share is not None and dram.share < BUSY
    if unknown := [use for use in certain if use.share is None and not (use is cache and far_from_dram)]:
        return "Mixed", None, f"Unsettled: {_clause(unknown[0])}."
    if cache and dram:
        sizes = {tier.name: tier.size_bytes for tier in ceilings.roofline.caches}
        fits = row.footprint_bytes <= sizes.get(cache.resource, 0)
        # Only a sweep of the caches says that it reads the same data again; another case may rotate its own.
        if (dram.share or 0.0) >= BUSY and not (fits and row.traits.limit == "caches"):
            return _unknown_source(cache, dram)
        if not fits:
            top = max(dram, top, key=lambda use: use.share or 0.0)
    return _software(row, beside, top, ceilings)


def roofline_verdict(
    row: Row, beside: Sequence[Row], uses: Sequence[Use], twin: Row | None, ceilings: Ceilings
) -> Verdict:
    """Always has a tag.

    `beside` are the row's neighbours. `twin` is the same work by the device's clock, for a row on the host's.
    """
    launches = None if _by_design(row) else _launches(row, twin, ceilings)
    steps = [
        Step(
            name="Roof",
            finding=_sentence(
                _clause(use)
                + (f" ({figures(use.rate)} of {figures(use.roof)} {use.unit})" if use.roof else "")
            ),
            numbers={} if use.share is None else {"share": use.share},
        )
        for use in uses
    ]
    if launches:
        numbers = {"share": launches.share, **launches.numbers}
        steps.append(Step(name="Launches", finding=_sentence(launches.clause), numbers=numbers))
    tag, limiter, reason = _outcome(row, beside, uses, launches, ceilings)
    return Verdict(tag=tag, limiter=limiter, reason=reason, steps=steps)
