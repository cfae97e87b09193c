"""Rule `paper_kit`: figures, tables and macros for LaTeX."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files, import_seaborn

with importing():
    import_seaborn()
    from gpubench.analysis.results import RunReport
    from gpubench.report.paper import build_kit
    from gpubench.report.stored_programs import read_programs
    from gpubench.store.artifacts import read_json
    from gpubench.store.folders import copy_for_report
    from gpubench.workflow.capacity import capacity_of
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp_file, *report_files], [macros, copies, *_]):
    stamp, reports = read_stamp(stamp_file), [read_json(path, RunReport) for path in report_files]
    settings = stamp.settings()
    programs = read_programs(stamp.programs, [path.parent for path in report_files], reports, settings)
    kit = build_kit(reports, settings, programs, capacity_of(reports, settings))
    kit.write(macros.parent)
    copy_for_report([macros.parent / name for name in kit.files if name.endswith("_page.png")], copies)
    print(kit.summary())
