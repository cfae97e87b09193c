"""The tags of the stored and the shipped runs, which rest on real counters."""

import re
import runpy

import pytest

from gpubench.base import paths
from tests.support.real_runs import SHIPPED, STORED, named, whole_report


@pytest.fixture(params=[STORED / "h100", STORED / "h200", *SHIPPED], ids=named)
def report(request):
    return whole_report(request.param)[0]


def test_every_row_has_a_tag(report):
    assert all(row.tag for row in [*report.rows, *report.datasheet, *report.predictions])


@pytest.mark.parametrize(
    ("benchmark", "case", "tag"),
    [
        ("gemm_peak", "bf16_n8192_burst", "HW-compute"),
        ("gemm_sweep", "bf16_n16384_device", "HW-compute"),
        ("bandwidth", "add", "HW-memory"),
        ("gemm_sweep", "bf16_n64_device", "SW-bound"),
        ("gemm_sweep", "bf16_n64_wall", "SW-bound"),
        ("model_decode", "SmolLM2-135M_eager_b1_c256", "SW-bound"),
    ],
)
def test_counters_find_the_known_limits(report, benchmark, case, tag):
    (row,) = (row for row in report.rows if row.key == (benchmark, case))
    assert (row.tag, row.tag_basis) == (tag, "counters")


def test_the_docs_give_the_agreement_that_the_script_prints():
    agreement = runpy.run_path(str(paths.ROOT / "benchmarks" / "tag_agreement.py"))["agreement"]
    _, evidence = whole_report(paths.SHIPPED / "h100")
    share = re.search(r"on (\d+ of \d+) profiled rows", agreement("h100", evidence))[1]
    assert f"without counters | {share} |" in (paths.ROOT / "docs" / "results.md").read_text()
