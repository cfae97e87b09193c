"""The package, installed read-only from a git URL, measures this machine's real CPU in an empty folder."""

import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest

from gpubench.base import paths
from gpubench.store.runs import Run
from tests.support.project import ROOT, TIMEOUT_S, Project, contents, ended

SHIPPED = [name for name in paths.SHIPPED_RUNS if (paths.SHIPPED / name / "manifest.json").is_file()]


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *author, *arguments], text=True).strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """This tree as it stands, committed."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    folder = tmp_path_factory.mktemp("repository")
    git(folder, "init", "--quiet")
    git(folder, "--work-tree", ROOT, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "all")
    return folder


@pytest.fixture(scope="module")
def site(repository, tmp_path_factory):
    pytest.importorskip("hatchling")
    if not any(distributions(name="pip")):  # Importing pip would break setuptools for the tests that follow.
        pytest.skip("needs pip")
    folder = tmp_path_factory.mktemp("wheel") / "paquets installés"
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        "--target",
        folder,
        f"git+{repository.as_uri()}",
    ]
    subprocess.run(command, check=True, timeout=TIMEOUT_S)
    modes = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    yield folder
    for path, mode in modes.items():
        path.chmod(mode)


@pytest.fixture(scope="module")
def first(site, tmp_path_factory):
    project, installed = Project(tmp_path_factory.mktemp("user")), sorted(site.rglob("*"))
    project.variables = {
        "PYTHONPATH": str(site),
        "GPUBENCH_DEVICE_FACTORY": None,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    options = ["--preset", "smoke", "--device", "cpu", "--only", "gemm_sweep,launch_overhead"]
    ended(project.start("-m", "gpubench", *options)).expect(0, "report.html")
    assert sorted(site.rglob("*")) == installed  # The modes alone would not stop root.
    return project


def test_the_installed_workflow_is_the_one_that_ran(first, site):
    assert str(site / "gpubench" / "_workflow") in (first.folder / "work" / "snakemake.log").read_text()


def test_the_only_runs_in_the_wheel_are_the_shipped_ones(site):
    assert sorted(path.parent.name for path in site.rglob("manifest.json")) == list(paths.SHIPPED_RUNS)


def test_the_cpu_is_measured_into_a_run_named_after_it(first):
    name = first.json("comparison.json")["runs"][-1]
    report = first.json(f"{name}/report.json")
    assert name.startswith("cpu-") and report["manifest"]["device"]["kind"] == "cpu"
    assert {row["benchmark"] for row in report["rows"]} == {"gemm_sweep", "launch_overhead"}
    assert all(row["correct"] and row["n"] >= 20 and row["median_s"] > 0 for row in report["rows"])
    assert "graph" in [each["case"] for each in report["skipped"]]


def test_the_manifest_names_the_commit_that_was_installed(first, repository):
    name = first.json("comparison.json")["runs"][-1]
    assert git(repository, "rev-parse", "HEAD").startswith(
        first.json(f"{name}/manifest.json")["gpubench"]["commit"]
    )


def test_no_path_of_this_machine_is_stored(first, site):
    for name, data in contents(first.folder / "results").items():
        for place in (site.parent, first.folder.parent, ROOT):
            assert f"{place}/".encode() not in data, name


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_runs_come_along_whole_and_writable(first, name):
    source, copy = Run(paths.SHIPPED / name), Run(first.folder / "results" / name)
    assert contents(copy.folder / "raw") == contents(source.folder / "raw")
    assert copy.manifest_path.stat().st_mode & 0o200
    assert name in first.json("comparison.json")["runs"]
