"""Rule `fit_ridge`: summary.parquet and roofline.json -> ridge.json."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.results import Roofline
    from gpubench.analysis.ridge import RIDGE_BENCHMARKS, fit_ridge
    from gpubench.analysis.tables import read_summary
    from gpubench.store.artifacts import read_json, write_json

with files() as ([_, summary_file, roofline], [output]):
    summary = read_summary(summary_file)
    manifest = summary.manifest.for_artifact(output.name, dict.fromkeys(RIDGE_BENCHMARKS))
    write_json(output, fit_ridge(summary.rows, read_json(roofline, Roofline)), manifest)
