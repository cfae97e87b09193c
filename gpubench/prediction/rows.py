"""Each measured model row beside what the run's curves predict for it."""

from gpubench.analysis.results import PredictionRow, Row, RunReport
from gpubench.base.errors import UserError
from gpubench.config.families import MODEL_DECODE
from gpubench.prediction.curves import BENCHMARK, Unpredictable
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.modes import MODES
from gpubench.prediction.modes.stock import PREFILL


def with_curves(report: RunReport, source: RunReport) -> RunReport:
    """`report` with the curves of `source` in place of its own."""
    if source.manifest.device.name != report.manifest.device.name:
        raise UserError(
            f"Runs {report.run} and {source.run} are of different devices, so their curves differ."
        )
    models = [row for row in report.rows if row.benchmark != BENCHMARK]
    curves = [row for row in source.rows if row.benchmark == BENCHMARK]
    return report.model_copy(update={"rows": [*models, *curves]})


def prediction_rows(
    report: RunReport, benchmark: str = MODEL_DECODE.name, any_host: bool = False
) -> list[PredictionRow]:
    """One row for each correct row of `benchmark`, which may also be model_prefill.

    The floor is the weights that a step reads, over the run's bandwidth. The prediction takes the row's
    trace, and none of its times. An unsteady host gets no eager prediction, except with `any_host`.
    """
    target = Hardware(report.manifest, report.rows, report.roofline, card=None)
    measured = (row for row in report.rows if row.benchmark == benchmark and row.correct is not False)
    return [_beside(row, target, any_host) for row in measured]


def _beside(row: Row, target: Hardware, any_host: bool) -> PredictionRow:
    bandwidth_gbs, weight_bytes = target.roofline.bandwidth_gbs, row.details.get("weight_bytes")
    floor_s = weight_bytes / (bandwidth_gbs * 1e9) if weight_bytes and bandwidth_gbs else None
    name = row.params.get("mode", PREFILL.name)
    predicted_s = None
    reason: str | None = f"This version does not know the mode {name!r}."
    if mode := {**MODES, PREFILL.name: PREFILL}.get(name):
        try:
            predicted_s, reason = mode.row_s(row, target, any_host), None
        except Unpredictable as problem:
            reason = str(problem)
    return PredictionRow(
        model=row.params["model"],
        mode=name,
        batch=row.params["batch"],
        context=row.params["context"],
        case=row.case,
        floor_tokens_per_s=row.items / floor_s if floor_s else None,
        predicted_tokens_per_s=row.items / predicted_s if predicted_s else None,
        measured_tokens_per_s=row.items / row.median_s,
        ratio=floor_s / row.median_s if floor_s else None,
        error=predicted_s / row.median_s - 1 if predicted_s else None,
        reason=reason,
    )
