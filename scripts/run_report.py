"""Rule `run_report`: summary, fits and the run's counters -> report.json, tagged.parquet, evidence/."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.results import DecodeRidge, Roofline
    from gpubench.analysis.tables import read_summary, write_tagged
    from gpubench.importers.ncu.stored import read_profiles
    from gpubench.report.evidence_pack import write_pack
    from gpubench.report.stages import assemble, judge
    from gpubench.store.artifacts import read_json, write_json
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp_file, summary, roofline, ridge], [report_file, tagged, index]):
    stamp = read_stamp(stamp_file)
    settings, fits = stamp.settings(), (read_json(roofline, Roofline), read_json(ridge, DecodeRidge))
    report = assemble(read_summary(summary), *fits, settings)
    report, evidence = judge(report, read_profiles(stamp.run()), settings)
    write_pack(report, evidence, index.parent)
    write_tagged(tagged, report)
    write_json(report_file, report, report.manifest)
