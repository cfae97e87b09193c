"""summary.parquet and tagged.parquet: one flat row a case."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpubench.analysis.results import Row, RunReport, RunSummary
from gpubench.base.errors import UserError
from gpubench.store import artifacts

if TYPE_CHECKING:  # Reading needs no pandas, whose import takes longer than a fit.
    import pandas as pd

# In the metadata of summary.parquet: what is no column. Operator traces are bulky, so they stand here too.
_REST_KEY = "gpubench.summary"
_AS_JSON = ("params", "details")
_AS_COMMAS = ("flags", "throttle_reasons")
_TAGS = ("tag", "tag_basis", "tag_reason", "scope")
_FIRST = ("run", "benchmark", "case", "value", "unit", "value_low", "value_high", "median_s", "flags")


def rows_frame(run: str, rows: Sequence[Row]) -> "pd.DataFrame":
    """Rows as a table, with both rates and the intensity. A column's type does not depend on the run."""
    import pandas as pd

    records = [row.stated() for row in rows]
    columns = dict.fromkeys([*Row.model_fields, *(name for record in records for name in record)])
    frame = pd.DataFrame(records, columns=list(columns)).assign(run=run)
    for name, field in Row.model_fields.items():
        if field.annotation in (float, float | None):
            frame[name] = frame[name].astype(float)
    for name in _AS_JSON:
        frame[name] = frame[name].map(json.dumps)
    for name in _AS_COMMAS:
        frame[name] = frame[name].map(",".join)
    frame = frame.astype({"correct": "boolean", **dict.fromkeys(("reason", *_TAGS), "string")}).assign(
        gbs=pd.Series([row.gbs for row in rows], dtype=float),
        tflops=pd.Series([row.tflops for row in rows], dtype=float),
        flops_per_byte=frame["flops"] / frame["bytes"].where(frame["bytes"] > 0),
    )
    return frame[[*_FIRST, *frame.columns.drop(list(_FIRST))]]


def with_params(frame: "pd.DataFrame", params: Sequence[dict[str, Any]]) -> "pd.DataFrame":
    """A column for each parameter, after `case`. One whose name is taken is called `param_<name>`."""
    import pandas as pd

    columns = pd.DataFrame(list(params), index=frame.index, dtype=object).convert_dtypes()
    columns = columns.rename(columns=lambda name: f"param_{name}" if name in frame else name)
    after = list(frame.columns).index("case") + 1
    return pd.concat([frame.iloc[:, :after], columns, frame.iloc[:, after:]], axis=1)


def tagged_frame(report: RunReport) -> "pd.DataFrame":
    return with_params(rows_frame(report.run, report.rows), [row.params for row in report.rows])


def write_tagged(path: Path, report: RunReport) -> None:
    """A column has one type in Parquet, so a parameter whose values have several becomes text."""
    frame = tagged_frame(report)
    for name in frame.columns.difference([*Row.model_fields, "pass_figures_s", "pass_values"]):
        if frame[name].dtype == object:
            frame[name] = frame[name].map(lambda v: v if isinstance(v, str) else json.dumps(v), "ignore")
    artifacts.write_table(path, frame, report.manifest.for_artifact(path.name))


def write_summary(path: Path, summary: RunSummary) -> None:
    """Write the table. Tags need the roofs, which come from this file, so it has none."""
    manifest, rows = summary.manifest, summary.rows
    frame = rows_frame(manifest.run, [row.without_trace() for row in rows]).drop(columns=list(_TAGS))
    rest = summary.model_dump(mode="json", exclude={"manifest", "rows"})
    rest["traces"] = {row.name: row.details["trace"] for row in rows if "trace" in row.details}
    artifacts.write_table(path, frame, manifest.for_artifact(path.name), {_REST_KEY: json.dumps(rest)})


def read_summary(path: Path) -> RunSummary:
    """What `write_summary` or `write_tagged` wrote."""
    (manifest,) = artifacts.read_manifests(path)
    try:
        rest = json.loads(pq.read_metadata(path).metadata.get(_REST_KEY.encode(), "{}"))
        traces = rest.pop("traces", {})
        records = pq.ParquetFile(path).read().to_pylist()
        for record in records:
            record.update({name: json.loads(record[name]) for name in _AS_JSON})
            record.update({name: list(filter(None, record[name].split(","))) for name in _AS_COMMAS})
            if trace := traces.get(f"{record['benchmark']}:{record['case']}"):
                record["details"]["trace"] = trace
        return RunSummary.model_validate({**rest, "manifest": manifest, "rows": records})
    except (pa.ArrowException, KeyError, ValueError):
        raise UserError(f"{path} is damaged. Delete it, and `gpubench figures` makes it again.") from None
