"""From repetitions to one row a case."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpubench.analysis import statistics
from gpubench.analysis.datasheet import find_card
from gpubench.analysis.limits import exceeded_limit
from gpubench.analysis.links import with_bandwidths
from gpubench.analysis.results import RATES, Row, Skipped
from gpubench.config.families import BUILTIN
from gpubench.store.manifest import BenchmarkPlan
from gpubench.store.raw import HOLDER
from gpubench.store.runs import Measurements

# The reasons that slow a busy card against the user's will.
_CAPS = {"sw_power_cap", "board_limit", "reliability"}
THROTTLING = frozenset({*_CAPS, "hw_slowdown", "sw_thermal", "hw_thermal", "hw_power_brake"})
# Telemetry lags, so a case's first samples may belong to the case before. One pass of four still counts.
MIN_THROTTLED_SHARE = 0.2
# The driver goes on reporting the power cap for 100 ms or more after a load, at nearly the highest clock.
# So a cap counts only where the clock that was read with it is below this share of the highest.
CAPPED_CLOCK_SHARE = 0.97
# Disturbances only slow a GPU down. A median this far behind the fastest pass was slowed in most passes.
SLOWED_ABOVE = 0.05

_TIMES = {"us": 1e6, "ms": 1e3}
_WORK = ("flops", "bytes", "items")


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    skipped: list[Skipped]


class _Columns(dict[str, list[Any]]):
    """The raw table as lists, with None for what is missing. Indexing a table by case is far slower."""

    def __init__(self, measurements: Measurements) -> None:
        self.measurements = measurements

    def __missing__(self, name: str) -> list[Any]:
        column = self.measurements.table[name]
        if pa.types.is_string(column.type) or pa.types.is_dictionary(column.type):
            # One object for each distinct text, which is then copied and hashed once.
            coded = column.dictionary_encode().combine_chunks()
            values = list(map(dict(enumerate(coded.dictionary.to_pylist())).get, coded.indices.to_pylist()))
        elif pa.types.is_floating(column.type) and column.is_nan().combine_chunks().true_count:
            values = [None if value is None or math.isnan(value) else value for value in column.to_pylist()]
        else:
            values = column.to_pylist()
        self[name] = values
        return values

    def known(self, name: str, positions: Sequence[int]) -> list[Any]:
        column = self[name]
        return [value for at in positions if (value := column[at]) is not None]

    def median(self, name: str, positions: Sequence[int]) -> float | None:
        values = self.known(name, positions)
        return statistics.lower_median(values) if values else None


def _mapping(text: str | None) -> dict[str, Any]:
    try:
        document = json.loads(text or "{}")
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _timings(raw: _Columns, passes: Sequence[Sequence[int]]) -> list[list[float]]:
    """The seconds of each pass. Where a search gave passes different shapes, for the first one's work."""
    first, seconds = passes[0][0], raw["seconds"]
    work = raw[RATES.get(raw["unit"][first], ("flops",))[0]]
    scales = [work[first] / work[at[0]] if work[first] and work[at[0]] else 1.0 for at in passes]
    return [
        [seconds[at] * scale for at in positions] for positions, scale in zip(passes, scales, strict=True)
    ]


def _figures(timings: Sequence[Sequence[float]], unit: str, work: dict[str, float]) -> dict[str, Any]:
    pooled = sorted(seconds for values in timings for seconds in values)
    median_s, medians = statistics.lower_median(pooled), [statistics.lower_median(each) for each in timings]
    unit = unit if unit in RATES or unit in _TIMES else "ms"

    def value(seconds: float) -> float:
        return seconds * _TIMES[unit] if unit in _TIMES else work[RATES[unit][0]] / seconds / RATES[unit][1]

    bounds = statistics.interval(medians, median_s)
    low_s, high_s = bounds or (None, None)
    low, high = sorted(map(value, bounds)) if bounds else (None, None)
    return {
        "n": len(pooled),
        "pass_medians_s": medians,
        "median_s": median_s,
        "p95_s": statistics.p95(pooled),
        "ci_low_s": low_s,
        "ci_high_s": high_s,
        "value": value(median_s),
        "value_low": low,
        "value_high": high,
        "unit": unit,
    }


def _check(raw: _Columns, positions: Sequence[int]) -> dict[str, Any]:
    """One failed check in any pass makes the case wrong."""
    checked = raw.known("correct", positions)
    failed = [] if all(checked) else [at for at in positions if raw["correct"][at] is False]
    reasons = raw.known("reason", failed) or ["its result failed the check"]
    return {
        "correct": not failed if checked else None,
        "error": max(raw.known("error", failed or positions), default=None),
        "tolerance": next(iter(raw.known("tolerance", failed or positions)), None),
        "reason": reasons[0] if failed else None,
    }


def _reasons(sample: str, clock_mhz: float | None, top_mhz: float | None) -> set[str]:
    """The throttle reasons of one reading, without a cap that holds nothing down."""
    unharmed = clock_mhz and top_mhz and clock_mhz >= CAPPED_CLOCK_SHARE * top_mhz
    return set(sample.split(",")) - {"", *(_CAPS if unharmed else ())}


def _telemetry(raw: _Columns, positions: Sequence[int], top_mhz: float | None) -> dict[str, Any]:
    reasons, clocks = raw["throttle_reasons"], raw["sm_clock_mhz"]
    samples, counts = raw.known("throttle_reasons", positions), Counter[str]()
    if any(samples):
        for (sample, clock_mhz), n in Counter((reasons[at], clocks[at]) for at in positions).items():
            counts.update(dict.fromkeys(_reasons(sample or "", clock_mhz, top_mhz), n))
    typical = ("energy_j", "sm_clock_mhz", "memory_clock_mhz", "power_w", "temperature_c")
    return {
        **{name: raw.median(name, positions) for name in typical},
        "peak_memory_bytes": max(raw.known("peak_memory_bytes", positions), default=None),
        "throttle_reasons": sorted(
            key for key, n in counts.items() if n >= MIN_THROTTLED_SHARE * len(samples)
        ),
    }


def _origin(plan: BenchmarkPlan | None) -> dict[str, Any]:
    return {"origin": plan.origin} if plan else {}


def _row(
    raw: _Columns, by_pass: dict[int, list[int]], plan: BenchmarkPlan | None, top_mhz: float | None
) -> Row:
    indices = sorted(by_pass)
    passes = [sorted(by_pass[index], key=raw["repetition"].__getitem__) for index in indices]
    positions, first = [at for each in passes for at in each], passes[0][0]
    benchmark, case = raw["benchmark"][first], raw["case"][first]
    work = {name: raw[name][first] or 0.0 for name in _WORK}
    timings, check = _timings(raw, passes), _check(raw, positions)
    telemetry = _telemetry(raw, positions, top_mhz)
    flags = {
        "wrong": check["correct"] is False,
        "throttled": not THROTTLING.isdisjoint(telemetry["throttle_reasons"]),
        **dict.fromkeys(statistics.patterns(timings, indices), True),
        "incomplete": plan and len(indices) < plan.passes,
        "disturbed": any((benchmark, index, case) in raw.measurements.disturbed for index in indices),
    }
    texts = dict.fromkeys(raw["details"][each[0]] for each in passes)
    details = {key: value for text in reversed(texts) for key, value in _mapping(text).items()}
    figures = _figures(timings, raw["unit"][first], work)
    if (statistic := details.pop("statistic", None)) or details.get("rate_only"):
        figures |= {"statistic": statistic or "median", "p95_s": None}
    return Row(
        **{name: raw[name][first] for name in ("benchmark", "case", "implementation", "timer")},
        digest=raw.measurements.digests[benchmark],
        **_origin(plan),
        **work,
        **figures,
        **check,
        **telemetry,
        params=_mapping(raw["params"][first]),
        details=details,
        pass_indices=indices,
        flags=[name for name, present in flags.items() if present],
    )


def _skipped(
    raw: _Columns, key: tuple[str, str], plan: BenchmarkPlan | None, positions: Sequence[int]
) -> Skipped:
    named = {"benchmark": key[0], "case": key[1], **_origin(plan)}
    if not positions:
        reason = "it was not measured yet: the same command goes on with it"
        return Skipped(**named, status="missing", reason=reason)
    at = positions[-1]
    status, reason = raw["status"][at], raw["reason"][at]
    if status == "ok":
        status, reason = "error", "the timer gave no positive time"
    return Skipped(**named, status=status, reason=reason or status, params=_mapping(raw["params"][at]))


def _timed(raw: _Columns, positions: Sequence[int]) -> dict[int, list[int]]:
    """Pass -> the positions of its repetitions that have a time."""
    status, seconds, index = raw["status"], raw["seconds"], raw["pass_index"]
    by_pass = defaultdict(list)
    for at in positions:
        if status[at] == "ok" and 0 < (seconds[at] or 0) < math.inf:
            by_pass[index[at]].append(at)
    return by_pass


def summarize(measurements: Measurements, datasheets: Sequence[str | Path] = ()) -> Summary:
    """One row for each case that was timed, and the reason for each that was not.

    `datasheets` are the user's files, which may give the device's physical limits.
    """
    manifest, raw = measurements.manifest, _Columns(measurements)
    card = find_card(manifest.device, datasheets)
    plans = manifest.plans
    cases: dict[tuple[str, str], list[int]] = defaultdict(list)
    cases.update({(plan.benchmark, case): [] for plan in plans.values() for case in plan.cases})
    for at, key in enumerate(zip(raw["benchmark"], raw["case"], strict=True)):
        cases[key].append(at)
    rank = {name: place for place, name in enumerate(BUILTIN)}
    rows, skipped = [], []
    for key in sorted(cases, key=lambda key: (rank.get(key[0], len(rank)), key[0])):
        if not (by_pass := _timed(raw, cases[key])):
            failed = [at for at in cases[key] if raw["timer"][at] != HOLDER]
            if failed or not cases[key]:
                skipped.append(_skipped(raw, key, plans.get(key[0]), failed))
            continue
        row = _row(raw, by_pass, plans.get(key[0]), manifest.device.max_sm_clock_mhz)
        row = with_bandwidths(row)
        if not row.rate_only and exceeded_limit(row, manifest.device, card):
            row = row.model_copy(update={"flags": ["above_limit", *row.flags]})
        if row.lag > SLOWED_ABOVE and row.is_device_time(manifest.device):
            row = row.model_copy(update={"flags": [*row.flags, "slowed"]})
        rows.append(row)
    return Summary(rows, skipped)
