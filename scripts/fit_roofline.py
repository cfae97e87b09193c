"""Rule `fit_roofline`: summary.parquet -> roofline.json."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.roofline import CEILING_BENCHMARKS, fit_roofline
    from gpubench.analysis.tables import read_summary
    from gpubench.store.artifacts import write_json

with files() as ([_, summary_file], [output]):
    summary = read_summary(summary_file)
    manifest = summary.manifest.for_artifact(output.name, dict.fromkeys(CEILING_BENCHMARKS))
    write_json(output, fit_roofline(summary.rows, summary.manifest), manifest)
