"""What the repository ships of real runs and programs is whole and small, and says nothing private."""

import gzip
import re

import pyarrow.parquet as pq
import pytest

from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.importers.ncu.stored import read_profiles
from gpubench.operators.program import program_files, read_program
from gpubench.report.roofs import find_roofs
from gpubench.store.runs import Run
from gpubench.workflow.requests import requests
from gpubench.workflow.selection import SHIPPED_PROGRAMS
from tests.support.real_runs import SHIPPED, STORED, VALIDATION, named, whole_report

PROGRAMS = program_files(paths.SHIPPED / SHIPPED_PROGRAMS)
# An absolute path, a login or a mail address, and a card's UUID.
PRIVATE = re.compile(r"[\s\"'=:]/[\w.-]+/[\w./-]+|\w@\w+\.\w+|GPU-[0-9a-f]{8}")


def text_of(path):
    if path.suffix == ".parquet":
        file = pq.ParquetFile(path)
        texts = (column.unique().to_pylist() for column in file.read().columns if column.type == "string")
        return str([file.metadata.metadata, *texts])
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


@pytest.mark.parametrize("folder", SHIPPED, ids=named)
def test_a_shipped_run_is_a_whole_standard_run_of_its_card(folder):
    run, (report, _) = Run(folder), whole_report(folder)
    assert run.read(whole=True).problems == [] == report.failures
    assert (report.manifest.preset, report.manifest.selection) == ("standard", False)
    assert set(run.benchmarks()) >= {request.benchmark for request in requests(load_settings())}
    assert folder.name.upper() in report.manifest.device.name
    for plan in report.manifest.plan.benchmarks:
        rows = [row for row in report.rows if row.benchmark == plan.benchmark]
        assert {row.case for row in rows} == set(plan.cases)
        assert {len(row.pass_medians_s) for row in rows} == {plan.passes}
    assert read_profiles(run).damaged == []
    assert sum(path.stat().st_size for path in run.raw_files()) < 3e6


def test_the_shipped_programs_open_and_have_a_shipped_runs_roofs(tmp_path):
    assert PROGRAMS
    for program in map(read_program, PROGRAMS):
        assert program.totals.kernel_s > 0
        assert find_roofs(program, results=tmp_path).name in paths.SHIPPED_RUNS


def test_a_program_takes_its_own_cards_roofs_unless_a_run_of_that_name_hides_them(tmp_path):
    program = read_program(PROGRAMS[0])
    own, other = (Run(folder).manifest().device.uuid_hash for folder in (SHIPPED[0], STORED / "h100"))
    assert program.manifest.device.uuid_hash == own != other
    (tmp_path / "mine").symlink_to(STORED / "h100")
    roofs = find_roofs(program, results=tmp_path)
    assert roofs.manifest.device.uuid_hash == own and roofs.counters
    (tmp_path / "mine").rename(tmp_path / "h100")
    roofs = find_roofs(program, results=tmp_path)
    assert roofs.manifest.device.uuid_hash == other and not roofs.counters


def test_no_file_holds_a_path_an_address_or_a_cards_uuid():
    runs = [Run(folder) for folder in (*SHIPPED, *VALIDATION)]
    for path in [*PROGRAMS, *(path for run in runs for path in (run.manifest_path, *run.raw_files()))]:
        assert PRIVATE.findall(text_of(path)) == [], path
