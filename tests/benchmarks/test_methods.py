"""A method keeps its name when its code moves, and loses it when the code changes."""

import json
from pathlib import Path

import pytest

from gpubench.base import paths
from gpubench.benchmarks import methods
from gpubench.benchmarks.fingerprint import Package
from gpubench.compare.manifests import changes_between
from gpubench.config.settings import load_settings
from gpubench.store.manifest import Plan
from gpubench.store.runs import open_run
from gpubench.workflow.measuring.cases import declare
from gpubench.workflow.requests import Request, requests
from tests.support.fake_device import FakeDevice, Truth
from tests.support.real_runs import SHIPPED, STORED, VALIDATION, named

FILES = {
    "bench.py": "from math import floor\nfrom pkg import _tools as tools\n"
    "def cases(n):\n    return floor(tools.work(n)), ['-m', 'pkg.rank']\n",
    "_tools.py": "import torch\nimport triton.language as tl\nSIZE = 8\ntorch.flag = True\n"
    "def unused():\n    return 1\n"
    "def work(n, block: tl.constexpr = 1):\n    from .deep import last\n    return last(n) * SIZE\n",
    "deep.py": "def last(n):\n    return f'{n:>{n}}'\n",
    "rank.py": "def main():\n    return 5\nif __name__ == '__main__':\n    main()\n",
}
MOVED = {
    "family/__init__.py": "from pkg.family.job import job\n",
    "family/job.py": '"""Words."""\nimport triton.language as tl\nimport torch\ntorch.flag = True\n'
    "def job(n: int, block: tl.constexpr = 1) -> str:\n    '''Words.'''\n"
    '    return (_last(n)\n  * LENGTH)  # words\ndef _last(n):\n    return f"{n:>{n}}"\nLENGTH: int = 0x8\n',
    "family/bench.py": "from math import floor\nfrom pkg.family import job\n"
    "def cases(n):\n    return floor(job(n)), ['-m', 'pkg.family.worker']\n",
    "family/worker.py": FILES["rank.py"],
}


def fingerprint(folder, files, entry="pkg.bench.cases"):
    for name, text in {"__init__.py": "", **files}.items():
        (folder / "pkg" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "pkg" / name).write_text(text)
    return Package(folder / "pkg").fingerprint(entry)


def test_the_code_of_every_method_is_declared():
    assert not methods.undeclared(), "Run: python -m gpubench.benchmarks.methods same|new [BENCHMARK ...]"


def test_moving_renaming_and_reformatting_keep_the_fingerprint(tmp_path):
    # What a module runs at import goes with all that it defines, so it stays out of this move.
    before, after = (
        {name: text.replace("torch.flag = True\n", "") for name, text in files.items()}
        for files in (FILES, MOVED)
    )
    assert fingerprint(tmp_path / "a", before) == fingerprint(tmp_path / "b", after, "pkg.family.bench.cases")


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("SIZE = 8", "SIZE = 9", True),
        ("SIZE = 8", "SIZE = 8.0", True),
        ("* SIZE", "+ SIZE", True),
        (":>", ":<", True),
        ("import floor", "import ceil as floor", True),
        ("flag = True", "flag = False", True),
        (": tl.constexpr", "", True),
        ("return 5", "return 6", True),
        ("return 1", "return 2", False),
    ],
)
def test_a_change_to_reached_code_changes_the_fingerprint(tmp_path, old, new, counts):
    changed = {name: text.replace(old, new) for name, text in FILES.items()}
    assert changed != FILES
    assert (fingerprint(tmp_path / "a", FILES) != fingerprint(tmp_path / "b", changed)) is counts


def test_undeclared_code_is_a_new_method_until_it_is_declared_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "_FILE", tmp_path / "methods.json")
    methods._FILE.write_text(json.dumps({"alloc": {"method": "old", "code": "other"}}))
    new = methods.method_of("alloc")
    assert new != "old"
    methods.declare(["alloc"], same=True)
    assert methods.method_of("alloc") == "old"
    methods.declare(["alloc"], same=False)
    assert methods.method_of("alloc") == new


# h200-validation is of an earlier harness, as docs/results.md says.
@pytest.mark.parametrize(
    "folder", [each for each in (*SHIPPED, *VALIDATION) if each.name != "h200-validation"], ids=named
)
def test_shipped_runs_have_the_declared_methods(folder):
    run, declared = open_run(folder), json.loads(Path(methods._FILE).read_text())
    for name in run.benchmarks():
        plan = run.series(name).asked_plan()
        assert plan.method_name == declared[name]["method"], name
        assert plan.method_version == methods.METHOD_VERSION


def test_compare_blames_another_method_and_not_another_layout():
    run = open_run(STORED / "h100")
    stored = run.series("alloc").asked_plan()

    def changes(method):
        today = stored.model_copy(update={"method": method, "sources": {}})
        both = (
            run.manifest().model_copy(update={"plan": Plan(benchmarks=[plan])}) for plan in (stored, today)
        )
        return [(change.edited_benchmark, str(change)) for change in changes_between(*both)]

    assert changes(stored.method_name) == []
    assert changes("other") == [("alloc", "an edit to gpubench's method")]


@pytest.mark.parametrize("name", ["gemm_sweep", "h2d", "launch_overhead", "alloc", "attention"])
@pytest.mark.parametrize("folder", [STORED / "h100", paths.SHIPPED / "h100"], ids=named)
def test_a_job_goes_on_with_the_passes_of_a_real_run_unless_the_method_is_new(folder, name, monkeypatch):
    series = open_run(folder).series(name)
    stored = series.asked_plan()
    # A shipped run has today's defaults.
    then = {name: stored.settings} if folder.parent == STORED else {}
    settings = load_settings({"only": [name], "benchmarks": then})
    info = FakeDevice(1, Truth()).describe().info

    def digest(method, version):
        monkeypatch.setattr(Request, "method", lambda _: method)
        monkeypatch.setattr("gpubench.workflow.measuring.cases.METHOD_VERSION", version)
        return declare(requests(settings)[0], settings, info, series)[0].digest

    assert digest(stored.method_name, stored.method_version) == series.digest()
    assert not series.has_files(digest("new", stored.method_version))
    assert not series.has_files(digest(stored.method_name, stored.method_version + 1))
