"""Write docs/results.md, and the README's headline table and example, from the shipped runs.

    python benchmarks/results_page.py

The page's prose is in results_page.md.j2. tests/test_docs.py fails while either file is out of date.
"""

import re
import tempfile
from contextlib import chdir
from pathlib import Path

import jinja2
import pandas as pd

import gpubench
from gpubench.analysis.results import RunReport
from gpubench.base import paths
from gpubench.compare import compare_runs
from gpubench.config.settings import load_settings
from gpubench.importers.ncu.stored import read_profiles
from gpubench.prediction.rows import prediction_rows, with_curves
from gpubench.report.stages import judge, rows_and_roofs
from gpubench.report.terminal.prediction import prediction_text
from gpubench.store.runs import Run

HERE = Path(__file__).parent


def errors(validation: RunReport, shipped: RunReport) -> pd.DataFrame:
    """A row for each step, with its error by the shipped run's curves: NaN where they predict nothing."""
    validation = with_curves(validation, shipped)
    rows = {row.key: row for row in validation.rows}
    steps = [
        (step.mode, step.error, bool(row.details.get("experts")), bool(row.params.get("held_out")))
        for benchmark in ("model_decode", "model_prefill")
        for step in prediction_rows(validation, benchmark)
        for row in [rows[benchmark, step.case]]
    ]
    steps += [
        (step.mode, step.error, False, False) for step in prediction_rows(shipped) if step.mode == "fused"
    ]
    return pd.DataFrame(steps, columns=["mode", "error", "experts", "held_out"]).astype({"error": float})


def example(found: re.Match[str]) -> str:
    """The README's command, and the first rows of its table. No run of the user's is in sight."""
    model, *words = found[1].split()
    options = {name[2:].replace("-", "_"): int(n) for name, n in zip(words[::2], words[1::2], strict=True)}
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        table = prediction_text(gpubench.predict(model, **options)).split("\n\n")[1]
    return "\n".join([f"$ gpubench predict {found[1]}", *table.splitlines()[:7], "```"])


def files() -> dict[Path, str]:
    """What each file should hold."""
    settings, runs = load_settings(), []
    for name in paths.SHIPPED_RUNS:
        run = Run(paths.SHIPPED / name)
        traced = rows_and_roofs(run, settings)  # The curves need the traces, which a report drops.
        report, evidence = judge(traced, read_profiles(run), settings)
        validation = rows_and_roofs(Run(HERE / "runs" / f"{name}-validation"), settings)
        runs.append(
            {
                **dict(report),
                "report": report,
                "case": {":".join(row.key): row for row in report.rows},
                "tags": [(each.tag, each.roofline.tag) for each in evidence if each.basis == "counters"],
                "errors": errors(validation, traced),
                "long": rows_and_roofs(Run(HERE / "runs" / f"{name}-long"), settings),
            }
        )
    between = rows_and_roofs(Run(HERE / "runs" / "h100-between"), settings)
    between_errors = errors(between, rows_and_roofs(Run(paths.SHIPPED / "h100"), settings))
    comparison = compare_runs([run["report"] for run in runs], settings)
    template = jinja2.Template(
        (HERE / "results_page.md.j2").read_text(),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.make_module(
        {"runs": runs, "comparison": comparison, "between": between_errors.query("mode == 'graph'").error}
    )
    readme = paths.ROOT / "README.md"
    text = re.sub(r"\$ gpubench predict (.*)\n[^`]*```", example, readme.read_text())
    table = re.compile(r"(## Headline figures\n.*?\n)(?:\|[^\n]*\n)+", re.DOTALL)
    return {
        paths.ROOT / "docs" / "results.md": str(page),
        readme: table.sub(lambda found: found[1] + page.headline(), text, count=1),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
