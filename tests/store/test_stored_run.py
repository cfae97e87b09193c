"""A run that an earlier release stored opens in this one."""

import json

import pytest

from gpubench.report.stages import analyse
from tests.support.compared import SETTINGS
from tests.support.figures_of import figures_of
from tests.support.real_runs import FORMAT_1, STORED

KNOWN_GBS = {"copy": 4293.3, "add": 4015.6, "read": 3940.6, "copy_triton": 4265.9, "read_triton": 4700.1}


def test_a_run_of_format_1_opens_whole_and_gives_its_figures():
    measurements = FORMAT_1.read()
    assert (len(measurements.raw), measurements.problems) == (100, [])
    report = analyse(FORMAT_1, SETTINGS)
    assert report.manifest.device.name == "NVIDIA H200"
    assert {row.case: row.value for row in report.rows} == pytest.approx(KNOWN_GBS, abs=0.05)
    assert report.roofline.bandwidth_gbs == pytest.approx(KNOWN_GBS["read_triton"], abs=0.05)
    assert [row.case for row in report.rows if "slowed" in row.flags] == ["add", "read"]
    assert report.notes[0].startswith("Do not quote the bandwidth of add (4393 GB/s in its fastest pass)")


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_the_first_releases_runs_give_the_figures_that_it_gave(name):
    """The stored figures are `figures_of`, run on commit d6a3017."""
    then = json.loads((STORED / f"{name}-figures.json").read_bytes())
    now = figures_of(STORED / name)
    if name == "h200":  # Its host was unsteady, so it no longer predicts what the host paces.
        eager = [key for key in then if key.startswith("predictions") and "_eager_" in key]
        assert eager
        then |= {key: [then[key][0], None] for key in eager}
        # That release centred the ranks of its correlation half a step off, and so missed this one.
        flags = then["rows gemm_sweep bf16_n8192_wall"]
        flags[-2] = flags[-2].replace("throttled", "throttled,drift")
    # The copy of the KV heads now keeps its own rate past the end of its curve.
    for key in (key for key in then if key.startswith("predictions") and "fused" not in key and then[key][1]):
        then[key][1] = pytest.approx(then[key][1], rel=0.02 if "_b64_" in key else 1e-6)
    assert {key: now.get(key) for key in then} == {key: [*map(close_to, then[key])] for key in then}


def close_to(value):
    return pytest.approx(value, rel=1e-6) if isinstance(value, float) else value
