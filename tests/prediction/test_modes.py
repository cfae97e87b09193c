from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from gpubench.benchmarks.models.modes import PROCESSES
from gpubench.cli.app import build_app
from gpubench.config.modes import DECODE_MODES
from gpubench.config.settings import load_settings
from gpubench.prediction.answer import answer
from gpubench.prediction.cost import StepCost
from gpubench.prediction.curves import Unpredictable
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.modes import MODES
from gpubench.prediction.modes.base import Mode
from gpubench.prediction.question import Question
from gpubench.prediction.sizes import CacheLayer, ModelSizes, WeightGroup
from gpubench.report.terminal.prediction import prediction_text
from tests.support.real_runs import stored_report

SIZES = ModelSizes("llama", (WeightGroup("dense", 10**9, True),), (CacheLayer(256, 1),), 1, 128, 512, 1000, 1)


class Planted(Mode):
    """A millisecond for each sequence, up to a context of 256."""

    name, optimized = "planted", 9

    def cost(self, on, step):
        if step.context > 256:
            raise Unpredictable("Too long.")
        seconds = 1e-3 * step.batch
        return StepCost(seconds, seconds / 1.1, seconds * 1.1, seconds, 0, 0, 0)


def test_a_new_mode_needs_only_its_class_and_its_entry(monkeypatch):
    monkeypatch.setitem(MODES, Planted.name, Planted())
    report = stored_report("h100")
    question = Question.checked(batch=4, context=[256, 512], max_ms_per_token=1.5)
    question = question.model_copy(update={"mode": (Planted.name,)})
    model = SimpleNamespace(sizes=SIZES, decode=lambda *_: SimpleNamespace(operators=()))
    on = question.deploy(model, Hardware(report.manifest, report.rows, report.roofline, None))
    prediction = answer("m", question, [on], load_settings())
    (step,) = (step for step in prediction.predictions if step.mode == "planted")
    assert (step.tokens_per_s, step.high_s, step.fits) == (pytest.approx(1000), pytest.approx(4.4e-3), True)
    assert [(cost.mode, cost.context) for cost in prediction.costs] == [("planted", 256), ("floor", 512)]
    assert prediction.costs[0].batch == 1
    assert "No prediction for planted on h100: Too long." in prediction_text(prediction)


def test_each_measured_mode_is_set_up_and_priced():
    assert [runner.mode for together in PROCESSES for runner in together] == list(DECODE_MODES.values())
    assert all(MODES[name].host_paced == mode.host_paced for name, mode in DECODE_MODES.items())


def test_the_help_names_every_mode():
    text = CliRunner().invoke(build_app(), ["predict", "--help"]).stdout
    assert all(name in text for name in MODES)
