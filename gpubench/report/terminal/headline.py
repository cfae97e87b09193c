"""The few figures that stand for a run on a terminal, and the results of the user's own benchmarks."""

from collections.abc import Iterator, Sequence

from gpubench.analysis.results import RATES, DecodeRidge, Row, RunReport
from gpubench.base.numbers import figures, unit_text
from gpubench.compare.sides import Side
from gpubench.compare.speedup import different_work
from gpubench.config.families import MODEL_DECODE
from gpubench.config.modes import DECODE_MODES
from gpubench.report.precisions import main_dtype
from gpubench.report.tables.model import Column, Entry, Table, number, numbers, texts, time
from gpubench.report.tables.results import against_baseline
from gpubench.report.tables.runs import Runs

# The page has the rest.
MAX_CASES = 12

_Line = tuple[str, list[Entry]]


def _ridge_lines(name: str, ridges: Sequence[DecodeRidge]) -> Iterator[_Line]:
    yield name, [number(each.batch) for each in ridges]
    yield "  its 95% interval", [f"{figures(r.low)} to {figures(r.high)}" if r.high else None for r in ridges]


def _roof_lines(reports: Sequence[RunReport], own: int) -> Iterator[_Line]:
    lines = [report.roofline for report in reports]
    main = main_dtype(lines[:own])

    def line(name: str, roof: str) -> _Line:
        return name, [number(getattr(each, roof)) for each in lines]

    yield line("Memory (GB/s)", "bandwidth_gbs")
    if main:
        yield f"{main} burst (TFLOP/s)", [number(each.peak_tflops.get(main)) for each in lines]
        yield f"{main} sustained (TFLOP/s)", [number(each.sustained_tflops.get(main)) for each in lines]
    if main != "fp8":
        yield "fp8 burst (TFLOP/s)", [number(each.peak_tflops.get("fp8")) for each in lines]
    yield line("Eager launch (µs)", "launch_us")
    yield line("All-reduce bus (GB/s)", "all_reduce_gbs")
    yield line("GPU to GPU (GB/s)", "p2p_gbs")
    ridges = [report.decode_ridge for report in reports]
    yield from _ridge_lines("Decode ridge (batch)", ridges)
    for dtype, model in dict.fromkeys((d, r.model) for each in ridges[:own] for d, r in each.layers.items()):
        theirs = [each.layers.get(dtype, DecodeRidge()) for each in ridges]
        same = [each if each.model == model else DecodeRidge() for each in theirs]
        yield from _ridge_lines(f"{model} ridge, {dtype} (batch)", same)


def _case_line(name: str, row: Row, runs: Runs) -> _Line:
    """Another run's row of that name stands beside it only if it did the same work."""
    theirs = (runs.row(report.run, *row.key) for report in runs.reports)
    same = (each if each and each.credible and not different_work(row, each) else None for each in theirs)
    return f"{name} ({unit_text(row.unit)})", [number(each.value) if each else None for each in same]


def _decoding(report: RunReport) -> Row | None:
    """The largest model at its smallest batch and context, in the most optimized mode."""

    def rank(row: Row) -> tuple[int, int, float, int]:
        params = row.params
        mode = [*DECODE_MODES, params["mode"]].index(params["mode"])
        return params["batch"], params["context"], -row.details.get("parameters", 0), -mode

    return min((row for row in report.rows_of(MODEL_DECODE) if row.credible), key=rank, default=None)


def _unsteady_hosts(runs: Runs) -> Iterator[str]:
    for side in (Side(report, runs.label(report.run)) for report in runs.reports):
        if (launch := side.source("launch_us")) and side.follows_unsteady_host(launch):
            yield f"The {side.unsteady_host}, and sets its eager times."


def glance(runs: Runs, own: int) -> Table:
    """What the first `own` runs measured, with the others beside it."""
    lines, note = list(_roof_lines(runs.reports, own)), ""
    if row := next(filter(None, map(_decoding, runs.reports[:own])), None):
        lines.append(_case_line(str(row.params["model"]), row, runs))
        note = "Tokens/s: {mode} decode at batch {batch}, context {context}, with {weights} weights."
        note = note.format(**row.params)
    if not any(any(cells[:own]) for _, cells in lines):
        cases = {row.key: row for report in runs.reports[:own] for row in report.rows if row.credible}
        rows = [row for row in cases.values() if row.traits.table not in ("baselines", "curves")]
        lines = [_case_line(row.name, row, runs) for row in rows[:MAX_CASES]]
        note = _more(len(rows))
    if any(report.roofline.launch_us for report in runs.reports[:own]):
        note = " ".join(filter(None, [note, *_unsteady_hosts(runs)]))
    columns = [Column(" "), *numbers(*(runs.label(report.run) for report in runs.reports))]
    shown = [[name, *(cell or "-" for cell in cells)] for name, cells in lines if any(cells[:own])]
    return Table("At a glance", columns, shown, note)


def _more(count: int) -> str:
    return f"The page has {count - MAX_CASES} more." if count > MAX_CASES else ""


def own_results(runs: Runs, report: RunReport) -> Iterator[Table]:
    """A table for each of the user's experiments, programs and commands."""
    own = [row for row in report.rows if row.traits.table == "baselines"]
    for name in dict.fromkeys(row.benchmark for row in own):
        rows = [row for row in own if row.benchmark == name]
        cells = [
            [row.case, None, None, "wrong"]
            if row.correct is False
            else [
                *(row.case, time(row.median_s) if row.has_median else None),
                number(row.value, f" {row.unit}") if row.unit in RATES else None,
                against_baseline(runs, report, row)[0] if len(rows) > 1 else None,
            ]
            for row in rows[:MAX_CASES]
        ]
        columns = [*texts("Case"), *numbers("Median", "Rate", "Speed-up")]
        title = f"Your {rows[0].origin} {name}, on {runs.label(report.run)}"
        yield Table(title, columns, cells, _more(len(rows))).without_empty()
