"""A program's code is not stored, and its numerics are its own."""

import io
import zipfile
from pathlib import Path

import pytest
import yaml

from gpubench.base.errors import UserError
from gpubench.compare.manifests import changes_between
from gpubench.config.settings import load_settings
from gpubench.rerun.export import _measuring_config, export
from gpubench.rerun.job import rerun
from gpubench.store.manifest import Plan
from gpubench.store.runs import Run
from gpubench.workflow.requests import requests
from tests.support.real_runs import STORED


def test_a_bundle_and_a_manifest_claim_nothing_of_a_program_that_is_untrue(profiled):
    program, _ = profiled("while True:\n    model(x)\n")
    assert "keep their own settings" in program.manifest.numerics.fp32_matmul_precision
    stored = Run(STORED / "h100").read(["bandwidth"]).manifest
    assert "numerics.fp32_matmul_precision" not in [
        c.field for c in changes_between(stored, program.manifest)
    ]

    run = Run(Path("results", "here"))
    with zipfile.ZipFile(io.BytesIO(export([run], load_settings({})).data)) as archive:
        assert not [name for name in archive.namelist() if name.startswith("measured/")]
        assert b"measured/" not in archive.read("README.md")
    with pytest.raises(UserError, match=r"code is not stored: .* raw/train/\*/programs/"):
        rerun(run.folder, device="cpu", dry_run=True)
    assert list(run.folder.glob("raw/train/*/programs/*"))

    plans = [*run.read().manifest.plans.values(), *stored.plans.values()]
    config = yaml.safe_load(_measuring_config(stored.model_copy(update={"plan": Plan(benchmarks=plans)})))
    assert [request.benchmark for request in requests(load_settings(config))] == ["bandwidth"]
