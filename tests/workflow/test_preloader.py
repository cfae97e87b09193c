import os
import signal
import sys

import psutil
import pytest

from tests.workflow.project import BENCHMARK, ROOT, RUN, contents, ended, is_running, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a preloader")

MARKERS = [f"work/{RUN}/{benchmark}.measured" for benchmark in (BENCHMARK, "alloc")]


@pytest.fixture
def project(project):
    return project.configure(only=[BENCHMARK, "alloc"])


def hanging(process, project):
    """The processes of a run whose first case hangs, by their part."""
    wait_for(project.set_ups)
    measuring = psutil.Process(project.set_ups()[0][0])
    fork, below = measuring.parent(), psutil.Process(process.pid).children(recursive=True)
    assert "preload.py" in " ".join(fork.parent().cmdline())
    (stand_in,) = (each for each in below if "measure.py" in " ".join(each.cmdline()))
    return {"measuring": measuring, "fork": fork, "preloader": fork.parent(), "stand-in": stand_in}


def test_jobs_keep_their_own_logs_and_leave_no_process(project):
    process = project.start_snakemake(*MARKERS, faults={"graph": "error"})
    wait_for(project.set_ups)
    below = psutil.Process(process.pid).children(recursive=True)
    ended(process).expect(0, "launch_overhead, 2 cases", "graph: error", "alloc, 4 cases")
    logs = project.folder / "work" / RUN / "logs"
    assert "planted failure" in (logs / f"measure-{BENCHMARK}.log").read_text()
    assert "planted failure" not in (logs / "measure-alloc.log").read_text()
    assert all((project.folder / marker).exists() for marker in MARKERS)
    wait_for(lambda: not any(is_running(each.pid) for each in below))


@pytest.mark.parametrize("victim", ["fork", "preloader", "stand-in"])
def test_whichever_part_is_killed_it_is_named_and_nothing_stays_on_the_device(project, victim):
    process = project.start_gpubench(faults={"*": "hang"})
    parts = hanging(process, project)
    parts[victim].kill()
    ended(process).expect(2, "killed by SIGKILL")
    wait_for(lambda: not any(is_running(each.pid) for each in parts.values()))


def test_ctrl_c_ends_every_part(project):
    process = project.start_gpubench(faults={"*": "hang"})
    parts = hanging(process, project)
    os.killpg(process.pid, signal.SIGINT)
    ended(process).expect(130, "interrupted")
    wait_for(lambda: not any(is_running(each.pid) for each in parts.values()))


def test_a_forks_error_is_the_jobs(project):
    project.run.folder.mkdir(parents=True)
    (project.run.folder / "raw").write_text("a file, where a folder belongs")
    project.gpubench().expect(2, "Not a directory")


def test_a_job_that_finds_no_preloader_measures_by_itself(project):
    project.variables["GPUBENCH_PRELOADER"] = f"gpubench-test-{os.getpid()}"
    project.snakemake(MARKERS[0]).expect(0, "2 ok")


# Writes a line for each analysis script that runs: its name, its process and parent, and what it finds ready.
WATCH_SCRIPTS = """
import os, signal, sys, time

def watch(event, arguments):
    name = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
    script = os.path.basename(name).removesuffix(".py")
    if os.path.basename(os.path.dirname(name)) == "scripts" and script in {scripts!r}:
        with open({journal!r}, "a") as journal:
            imported = "+".join(sorted({{"pandas", "torch"}} & sys.modules.keys())) or "nothing"
            threads = os.environ.get("OMP_NUM_THREADS")
            print(script, os.getpid(), os.getppid(), f"{{imported}},{{threads}}", file=journal)
        if script == os.environ.get("HANG_IN"):
            time.sleep(600)
    if event == "import" and arguments[0] == os.environ.get("CRASH_IN"):
        os.kill(os.getpid(), signal.SIGILL)

sys.addaudithook(watch)
"""
ANALYSIS_SCRIPTS = ["summarize", "fit_roofline", "fit_ridge", "run_report", "compare", "report", "headline"]


@pytest.fixture
def analysed(project, tmp_path):
    """Gives (script, process, parent, "libraries,threads") for each analysis script that has started."""
    journal = tmp_path / "scripts run"
    journal.touch()
    (tmp_path / "sitecustomize.py").write_text(
        WATCH_SCRIPTS.format(scripts=ANALYSIS_SCRIPTS, journal=str(journal))
    )
    project.variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(ROOT)])
    return lambda: [line.split() for line in journal.read_text().splitlines()]


def test_analysis_jobs_are_forks_without_torch_and_write_what_lone_jobs_write(project, analysed):
    process = project.start_snakemake("report")
    ended(process).expect(0, "Report on")
    scripts, processes, parents, found = zip(*analysed(), strict=True)
    assert list(scripts) == ANALYSIS_SCRIPTS
    assert len(set(processes)) == len(scripts)
    (preloader,) = map(int, set(parents))
    assert preloader != process.pid
    assert not is_running(preloader)
    assert set(found) == {"pandas,1"}

    before = contents(project.folder / "results")
    process = project.start_snakemake("figures", "--forceall", "--cores", "2")
    ended(process).expect(0, "Report on")
    assert [int(parent) for _, _, parent, _ in analysed()[len(scripts) :]] == [process.pid] * len(scripts)
    assert contents(project.folder / "results") == before


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9"])
def test_an_analysis_job_ends_with_the_workflow(project, analysed, ending):
    project.variables["HANG_IN"] = "summarize"
    process = project.start_gpubench()
    wait_for(analysed)
    below = psutil.Process(process.pid).children(recursive=True)
    assert int(analysed()[0][1]) in [each.pid for each in below]
    if ending == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
        ended(process).expect(130, "interrupted")
    else:
        process.kill()
        ended(process)
    wait_for(lambda: not any(is_running(each.pid) for each in below))


def test_an_import_that_crashes_the_preloader_is_named_as_that_crash(project, analysed):
    project.variables["CRASH_IN"] = "matplotlib"
    project.gpubench().expect(2, "killed by SIGILL")
