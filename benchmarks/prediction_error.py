"""Print how far the predictions are from the measured steps of stored runs, as Markdown.

    gpubench --configfile config/validation.yaml --run validation
    python benchmarks/prediction_error.py validation

config/validation_between.yaml measures steps between the curves' points, which have a target of their own.

A step is predicted from the trace that its row stores, as in the report. With --from-config it is traced on
this machine from the model's built-in shape, as `gpubench predict` does.

The exit status is 1 if a run misses the accuracy that dense models are held to, or if a step that the device
can run is missing from the tables.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpubench.analysis.results import PredictionRow, Row, RunReport
from gpubench.base.errors import EXIT_FAILED, UserError, plain_errors
from gpubench.config.families import MODEL_DECODE, MODEL_PREFILL
from gpubench.config.settings import load_settings
from gpubench.models.catalog import builtin_shapes, resolve
from gpubench.prediction.curves import BENCHMARK
from gpubench.prediction.modes.stock import PREFILL
from gpubench.prediction.rows import prediction_rows, with_curves
from gpubench.report.stages import rows_and_roofs
from gpubench.store.runs import open_run

# mode -> the most that the median and the worst absolute error of dense models may be
TARGETS = {"graph": (0.03, 0.12), "eager": (0.10, float("inf")), "fused": (0.05, float("inf"))}
# The same for those of their steps whose batch or context lies between the curves' points.
BETWEEN_TARGETS = {"graph": (0.03, 0.10)}
BENCHMARKS = (MODEL_DECODE.name, MODEL_PREFILL.name)
# The statuses of a step that the device cannot run, which no target asks for.
IMPOSSIBLE = ("unsupported", "oom")
DEVELOPMENT, HELD_OUT, DENSE, EXPERTS = "development", "held out", "all dense", "mixture of experts"
BETWEEN = "between the curves' points"
MISSED = "MISSED"
JUDGED = {DENSE: TARGETS, BETWEEN: BETWEEN_TARGETS}

Groups = dict[tuple[str, str], list[PredictionRow]]  # by set of models and mode


def _sets(row: Row) -> tuple[str, ...]:
    if row.details.get("experts"):
        return (EXPERTS,)
    # The curves are measured at powers of two alone.
    between = any(row.params[axis].bit_count() > 1 for axis in ("batch", "context"))
    return (HELD_OUT if row.params.get("held_out") else DEVELOPMENT, DENSE, *([BETWEEN] if between else []))


def _grouped(report: RunReport) -> Groups:
    rows = {row.key: row for row in report.rows}
    groups: Groups = defaultdict(list)
    for benchmark in BENCHMARKS:
        for prediction in prediction_rows(report, benchmark, any_host=True):
            for name in _sets(rows[benchmark, prediction.case]) if prediction.error is not None else ():
                groups[name, prediction.mode].append(prediction)
    sets, modes = (DEVELOPMENT, HELD_OUT, DENSE, BETWEEN, EXPERTS), (*TARGETS, PREFILL.name)
    return {(name, mode): groups[name, mode] for mode in modes for name in sets if (name, mode) in groups}


def _errors(rows: Sequence[PredictionRow]) -> tuple[float, float]:
    """The median absolute error, and the worst with its sign."""
    errors = [row.error for row in rows if row.error is not None]
    return statistics.median(map(abs, errors)), max(errors, key=abs)


def _table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    cells = (
        [str(cell).replace("|", r"\|") for cell in line] for line in (header, ["---"] * len(header), *lines)
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _verdict(name: str, mode: str, rows: Sequence[PredictionRow]) -> str:
    """Empty where the set has no target in this mode."""
    if not (target := JUDGED.get(name, {}).get(mode)):
        return ""
    median, worst = _errors(rows)
    return "met" if median <= target[0] and abs(worst) <= target[1] else MISSED


def _summary(groups: Groups) -> str:
    lines = []
    for (name, mode), rows in groups.items():
        median, worst = _errors(rows)
        verdict = _verdict(name, mode, rows)
        models = len({row.model for row in rows})
        lines.append((mode, name, models, len(rows), f"{median:.1%}", f"{worst:+.1%}", verdict))
    return _table(("mode", "set", "models", "steps", "median error", "worst", "target"), lines)


def _by_model(groups: Groups, mode: str) -> str:
    """Each step's measured milliseconds and error."""
    cells: dict[tuple[str, str], dict[tuple[int, int], str]] = defaultdict(dict)
    for name in (DEVELOPMENT, HELD_OUT, EXPERTS):
        for row in groups.get((name, mode), ()):
            tokens = row.batch * (row.context if mode == PREFILL.name else 1)
            measured_ms = 1e3 * tokens / row.measured_tokens_per_s
            cells[row.model, name][row.context, row.batch] = f"{measured_ms:.2f} ({row.error:+.1%})"
    shapes = sorted({shape for by_shape in cells.values() for shape in by_shape})
    header = ["model", "set", *(f"b{batch} c{context}" for context, batch in shapes)]
    return _table(
        header, ([*key, *(found.get(shape, "") for shape in shapes)] for key, found in cells.items())
    )


def _left_out(report: RunReport) -> list[tuple[str, str, str]]:
    """The case, the status and the reason of each step that has no error to show."""
    found = [(each.case, each.status, each.reason) for each in report.skipped if each.benchmark in BENCHMARKS]
    wrong = (row for row in report.rows if row.benchmark in BENCHMARKS and row.correct is False)
    found += [(row.case, "wrong", "its logits failed the check") for row in wrong]
    predictions = (
        row for benchmark in BENCHMARKS for row in prediction_rows(report, benchmark, any_host=True)
    )
    found += [(row.case, "not predicted", row.reason) for row in predictions if row.reason]
    return [(case, status, " ".join(reason.split())) for case, status, reason in found]


def _show(report: RunReport, without_held_out: bool) -> bool:
    if without_held_out:
        rows = [row for row in report.rows if not row.params.get("held_out")]
        skipped = [each for each in report.skipped if not each.params.get("held_out")]
        report = report.model_copy(update={"rows": rows, "skipped": skipped})
    groups, left_out = _grouped(report), _left_out(report)
    if not groups:
        reasons = (f"{case}: {reason}" for case, _, reason in left_out)
        missing = "It has no model rows: measure it with config/validation.yaml."
        raise UserError(f"Run {report.run} has nothing to compare. {next(reasons, missing)}")
    print(f"## {report.run}: {report.manifest.device.name}\n\n{_summary(groups)}\n")
    for mode in dict.fromkeys(mode for _, mode in groups):
        print(f"{mode}: measured ms a step (predicted / measured - 1)\n\n{_by_model(groups, mode)}\n")
    if left_out:
        print(f"Not in these tables:\n\n{_table(('step', 'status', 'reason'), left_out)}\n")
    complete = all(status in IMPOSSIBLE for _, status, _ in left_out)
    return complete and all(_verdict(*key, rows) != MISSED for key, rows in groups.items())


def _traced_here(report: RunReport) -> RunReport:
    """The report with new traces in its model rows. Nothing else here needs torch."""
    from gpubench.models.meta_memo import MetaMemo
    from gpubench.models.trace_config import trace_decode, trace_prefill

    release = report.manifest.software.libraries.get("transformers")

    def retraced(row: Row) -> Row:
        if row.benchmark == BENCHMARK or "trace" not in row.details:
            return row
        name = row.params["model"]
        if name not in builtin_shapes():
            raise UserError(f"--from-config needs built-in shapes, and {name} is none.")
        step = resolve(name).config(), row.params["batch"], row.params["context"], row.params["dtype"]
        trace = trace_decode(*step, release) if row.benchmark == MODEL_DECODE.name else trace_prefill(*step)
        return row.model_copy(update={"details": {**row.details, "trace": trace.to_json()}})

    with MetaMemo():
        return report.model_copy(update={"rows": [retraced(row) for row in report.rows]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's name or folder")
    parser.add_argument("--without-held-out", action="store_true", help="for use while changing the method")
    parser.add_argument("--curves", metavar="RUN", help="take the curves from this run of the same machine")
    parser.add_argument("--from-config", action="store_true", help="trace each step on this machine")
    arguments = parser.parse_args()
    with plain_errors():
        settings = load_settings()
        reports = [rows_and_roofs(open_run(run), settings) for run in arguments.runs]
        if arguments.curves:
            source = rows_and_roofs(open_run(arguments.curves), settings, [BENCHMARK])
            reports = [with_curves(report, source) for report in reports]
        if arguments.from_config:
            reports = [_traced_here(report) for report in reports]
        met = [_show(report, arguments.without_held_out) for report in reports]
    raise SystemExit(0 if all(met) else EXIT_FAILED)


if __name__ == "__main__":
    main()
