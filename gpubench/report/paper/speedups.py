"""Speed-ups between runs, and between an experiment's implementations, with their geometric means."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from gpubench.analysis.results import Row, RunReport, Skipped
from gpubench.compare.meeting import Match, matches
from gpubench.compare.sides import Pair
from gpubench.compare.speedup import (
    Speedup,
    clock_of,
    mean_speedup,
    noise_of,
    speedup_of,
)
from gpubench.config.noise import NoiseSettings
from gpubench.report.digits import SPEEDUP_DIGITS, Rounded, rounded
from gpubench.report.figures.captions import CaseKey
from gpubench.report.figures.experiment import point_in_words
from gpubench.report.paper.headline import headline_cases
from gpubench.report.paper.view import Key, View, cases_in

WRONG = "wrong result"


@dataclass(frozen=True)
class Series:
    run: str
    implementation: str | None  # None between runs
    label: str


@dataclass(frozen=True)
class Bar:
    series: Series
    heading: str  # the benchmark, where there can be several
    category: str
    place: CaseKey | str  # equal for the bars that stand together
    case: CaseKey
    baseline: CaseKey
    speedup: Speedup | None
    verdict: str  # or why there is no speed-up
    reason: str
    noise: float  # between reruns, as a fraction
    of_hosts: bool = False  # it compares two cards' hosts, and nobody chose it


@dataclass(frozen=True)
class Mean:
    series: Series
    speedup: Speedup | None
    verdict: str
    count: int  # of the cases in it
    total: int


@dataclass(frozen=True)
class Speedups:
    what: str
    baseline: str  # its label
    bars: Sequence[Bar]

    @property
    def behind(self) -> set[CaseKey]:
        return {key for bar in self.bars for key in (bar.case, bar.baseline)}

    def means(self) -> list[Mean]:
        return [
            _mean(series, [bar for bar in self.bars if bar.series == series])
            for series in dict.fromkeys(bar.series for bar in self.bars)
        ]

    def details(self) -> str:
        text = "The geometric mean's interval is the mean of the cases' bounds."
        if any(mean.count < mean.total for mean in self.means()):
            hosts = " or that the hosts set" * any(bar.of_hosts for bar in self.bars)
            text += (
                f" A mean leaves out the cases that could not be compared{hosts}, and says how many it holds."
            )
        if any(bar.verdict == "inconclusive" for bar in self.bars):
            text += " An inconclusive case shows no speed-up, slowdown or tie; it widens the mean's interval."
        return text


def _mean(series: Series, bars: Sequence[Bar]) -> Mean:
    known = [bar for bar in bars if bar.speedup]
    if not (counted := [bar for bar in known if not bar.of_hosts] or known):
        return Mean(series, None, "no case", 0, len(bars))
    mean = mean_speedup([bar.speedup for bar in counted if bar.speedup])
    return Mean(series, mean, mean.verdict(fmean(bar.noise for bar in counted)), len(counted), len(bars))


def speedup_number(speedup: Speedup) -> Rounded:
    return rounded(speedup.ratio, speedup.low, speedup.high, SPEEDUP_DIGITS)


def obstacle(item: Row | Skipped | None) -> tuple[str, str] | None:
    """Why a case has no number to quote: in a word or two, and in full."""
    if item is None:
        return "not measured", ""
    if isinstance(item, Skipped):
        return "not measured" if item.status == "missing" else "could not run", item.reason
    if item.correct is False:
        return WRONG, item.reason or ""
    return None if item.credible else ("above a limit", "its rate is above a physical limit")


def _judge(
    view: View, old: CaseKey, new: CaseKey, noise: NoiseSettings, match: Match | None = None
) -> tuple[Speedup | None, str, str, float]:
    """The last four fields of a bar."""
    first, second = view.entries.get(old), view.entries.get(new)
    if problem := obstacle(second):
        return None, *problem, 0
    if problem := obstacle(first):
        return None, "no baseline", ": ".join(filter(None, problem)), 0
    assert isinstance(first, Row) and isinstance(second, Row)
    rows = (match or Match(first, second)).comparable() if old[0] != new[0] else (first, second)
    if isinstance(rows, str):
        return None, "different work", rows, 0
    first, second = rows
    clocks = (
        clock_of(first, view.sides[old[0]].report.manifest.device),
        clock_of(second, view.sides[new[0]].report.manifest.device),
    )
    expected = view.pairs[new[0]].expected(first, second) if old[0] != new[0] else None
    speedup = speedup_of(first, second, expected)
    floor = noise_of("host" if "host" in clocks else "device", noise)
    return speedup, speedup.verdict(floor), "", floor


def _of_hosts(pair: Pair, key: Key) -> bool:
    """On one card, a change in such a case is the software's; and a CPU is its own host."""
    sides = pair.base, pair.other
    on_cpu = any(side.report.manifest.device.kind == "cpu" for side in sides)
    if on_cpu or pair.same_card:
        return False
    return any(side.host_evidence(side.rows[key]) for side in sides if key in side.rows)


def between_runs(view: View, noise: NoiseSettings) -> Speedups | None:
    """Each run against the first, on the chosen cases or else on the first's headline cases."""
    first, bars = view.whole[0].run, []
    keys = cases_in(view.reports) if view.choice.cases else headline_cases(view, view.reports[0])
    imported = [each for each in view.whole[1:] if each.manifest.imported or view.whole[0].manifest.imported]
    for key in keys:
        for report in (each for each in view.whole[1:] if each not in imported):
            old, new = (first, *key), (report.run, *key)
            series, judged = Series(report.run, None, view.label(report.run)), _judge(view, old, new, noise)
            bar = Bar(series, view.label(key[0]), view.case_label(key), old, new, old, *judged)
            of_hosts = not view.choice.cases and _of_hosts(view.pairs[report.run], key)
            bars.append(replace(bar, of_hosts=of_hosts))
    for report in imported:  # Its cases have names of their own, and it was never meant to have the others.
        series = Series(report.run, None, view.label(report.run))
        for match in matches(view.whole[0], report):
            old, new = (first, *match.old.key), (report.run, *match.new.key)
            if view.picks(match.old.key) or view.picks(match.new.key):
                label, judged = view.case_label(match.key), _judge(view, old, new, noise, match)
                bars.append(
                    Bar(series, view.label(match.key[0]), label, (first, *match.key), new, old, *judged)
                )
    # A run of other benchmarks would only fill the figure with rings.
    tried = {bar.series for bar in bars if bar.case in view.entries}
    bars = [bar for bar in bars if bar.series in tried] or bars
    what = f"Speed-up over {view.label(first)}."
    return Speedups(what, view.label(first), bars) if bars else None


def implementations_of(cases: Sequence[Row | Skipped]) -> tuple[dict[str, str], str | None]:
    """Each case's implementation, and the baseline.

    A case's name is its implementation's and then its point's. Only that tells what a skipped case ran.
    """
    found = {row.case: row.implementation for row in cases if isinstance(row, Row)}
    baselines = (
        str(row.params["baseline"]).removesuffix(row.case.removeprefix(row.implementation))
        for row in cases
        if isinstance(row, Row) and "baseline" in row.params
    )
    baseline, known = next(baselines, None), sorted(set(found.values()), key=len, reverse=True)
    for item in cases:
        if item.case in found:
            continue
        if baseline and "baseline" in item.params:
            found[item.case] = item.case.removesuffix(str(item.params["baseline"]).removeprefix(baseline))
        elif name := next((name for name in known if f"{item.case}_".startswith(f"{name}_")), None):
            found[item.case] = name
    return found, baseline


@dataclass(frozen=True)
class Grid:
    """An experiment's cases in one run, in the order in which they were declared."""

    cases: dict[tuple[str, str], Row | Skipped]  # by implementation, and by point: the end of the case's name
    points: dict[str, Mapping[str, Any]]  # each one's parameters, where a case states them
    baseline: str | None


def grid_of(report: RunReport, name: str) -> Grid:
    plan = report.manifest.plans.get(name)
    order = {case: at for at, case in enumerate(plan.cases if plan else [])}
    items = [item for key, item in cases_in([report]).items() if key[0] == name]
    own, baseline = implementations_of(items)
    items = sorted((item for item in items if item.case in own), key=lambda item: order.get(item.case, 0))
    cases = {(own[item.case], item.case.removeprefix(own[item.case])): item for item in items}
    return Grid(cases, {point: item.params for (_, point), item in cases.items() if item.params}, baseline)


def varying_axes(points: Collection[Mapping[str, Any]]) -> list[str]:
    """The axes that take several values, or all if none does."""
    axes = [
        axis for axis in dict.fromkeys(axis for params in points for axis in params) if axis != "baseline"
    ]
    return [axis for axis in axes if len({repr(params.get(axis)) for params in points}) > 1] or axes


def _bars_of(view: View, report: RunReport, name: str, noise: NoiseSettings, suffix: str) -> Iterator[Bar]:
    grid = grid_of(report, name)
    axes, baseline = varying_axes(grid.points.values()), grid.baseline
    points = {point: point_in_words(params, axes, view.labels) for point, params in grid.points.items()}
    for (own, point), item in grid.cases.items():
        against = str(item.params.get("baseline") or f"{baseline}{point}")  # A tool's cases have one each.
        if baseline and against != item.case and view.picks((name, item.case)):
            old, new = (report.run, name, against), (report.run, name, item.case)
            category = points.get(point) or point.lstrip("_") or view.label(name)
            series = Series(report.run, own, view.label(own) + suffix)
            yield Bar(series, "", category, point, new, old, *_judge(view, old, new, noise))


def within_experiment(view: View, name: str, noise: NoiseSettings) -> Speedups | None:
    """Each implementation against the baseline of its own run."""
    baselines = {
        report.run: plan.settings.get("baseline", baseline)
        if (plan := report.manifest.plans.get(name)) and plan.names_processes
        else baseline
        for report in view.whole
        if (baseline := implementations_of([row for row in report.rows if row.benchmark == name])[1])
    }
    bars = [
        bar
        for report in view.whole
        for bar in _bars_of(view, report, name, noise, f" on {view.label(report.run)}" * (len(baselines) > 1))
    ]
    places = list(dict.fromkeys(bar.place for bar in bars))
    bars.sort(key=lambda bar: places.index(bar.place))
    baseline = " or ".join(dict.fromkeys(map(view.label, baselines.values())))
    what = f"Speed-up of {view.label(name)} over {baseline}."
    return Speedups(what, baseline, bars) if bars else None
