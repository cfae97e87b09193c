import pytest
import torch
import torch.nn.functional as F
import transformers
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from gpubench.models.catalog import resolve
from gpubench.models.decode import PrefillStep, decode_step
from gpubench.models.loading import build_random
from gpubench.models.trace_config import trace_decode, trace_prefill
from gpubench.operators.recorder import Untraceable, record

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 128}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}


def llama(**changes):
    return transformers.LlamaConfig(**{**SIZES, **HEADS, **changes})


def lines(trace):
    return [str(operator) for operator in trace.operators]


def named(trace, name):
    return [operator for operator in trace.operators if operator.name == name]


def test_equal_calls_are_counted_together_with_their_roles_and_layouts():
    linear, x = torch.nn.Linear(4, 6, bias=False), torch.ones(2, 4)
    assert lines(record(lambda: [linear(x)[:, 3:].neg() for _ in range(3)])) == [
        "6 view",
        "3 mm s:fp32[2,4] w:fp32[4,6|1,4] -> fp32[2,6]",
        "3 neg fp32[2,3|6,1] -> fp32[2,3]",
    ]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention_stays_one_operator(device):
    x = torch.ones(1, 2, 8, 16, device=device)
    (operator,) = record(lambda: F.scaled_dot_product_attention(x, x, x, is_causal=True)).operators
    assert (operator.name, operator.arguments[3:6]) == ("attention", (None, 0.0, True))


def test_reading_a_value_is_noted_and_without_data_is_refused():
    assert record(lambda: torch.ones(2).sum().item()).reads_values
    assert not record(lambda: torch.ones(2).sum()).reads_values
    with pytest.raises(Untraceable, match="branches on the values"):
        record(lambda: torch.ones(2, device="meta").sum().item())


@pytest.mark.parametrize("version", [None, transformers.__version__])
def test_a_config_gives_the_trace_of_the_real_decode_step(version):
    with torch.no_grad():
        real = record(decode_step(build_random(llama(), torch.bfloat16, "cpu"), 3, 16))
    traced = trace_decode(llama(), 3, 16, transformers_version=version)
    kernels = [[line for line in lines(trace) if not line.endswith("view")] for trace in (traced, real)]
    assert kernels[0] == kernels[1]
    assert traced.calls == pytest.approx(real.calls, rel=0.02)


def test_a_config_gives_the_trace_of_the_real_prefill():
    step = PrefillStep(build_random(llama(), torch.bfloat16, "cpu"), 2, 16)
    step()  # as the benchmark does, so that the cache is there
    traced = trace_prefill(llama(), 2, 16)
    assert traced == record(step)
    assert not named(traced, "zeros")


@pytest.mark.parametrize(("version", "key_heads", "tokens"), [("5.17.0", 4, 1), ("5.27.1", 2, 2)])
def test_grouped_heads_are_traced_as_the_runs_release_handles_them(version, key_heads, tokens):
    installed = ALL_ATTENTION_FUNCTIONS["sdpa"]
    (attention,) = named(trace_decode(llama(), 3, 16, transformers_version=version), "attention")
    assert attention.inputs[0].shape == (3, key_heads, tokens, 16)
    assert attention.inputs[1].shape == (3, key_heads, 16, 16)
    assert ALL_ATTENTION_FUNCTIONS["sdpa"] is installed


def test_a_mixture_of_experts_is_traced_with_its_experts_as_weights():
    config = transformers.OlmoeConfig(**SIZES, **HEADS, num_experts=8, num_experts_per_tok=2, eos_token_id=0)
    products = named(trace_decode(config, 3, 16), "_grouped_mm")
    assert {(op.inputs[0].shape[0], op.inputs[1].shape[0], op.inputs[1].role) for op in products} == {
        (6, 8, "weight")
    }


def test_code_that_branches_on_the_position_gives_a_reason():
    config = llama(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    with pytest.raises(Untraceable, match="dynamic rotary"):
        trace_decode(config, 1, 16)


def test_python_calls_are_counted_above_the_operators_and_not_below():
    def counted(device, helpers):
        x = torch.ones(4, device=device)
        return record(lambda: [x.neg(), *[abs(1) for _ in range(helpers)]]).python_calls

    assert counted("cpu", 10) - counted("cpu", 0) == 10
    assert counted("meta", 0) == counted("cpu", 0)  # meta kernels are written in Python


def test_python_calls_are_those_of_the_runs_release_whichever_is_installed():
    """The stored H100 run recorded 6,248 for this step."""
    trace = trace_decode(resolve("Llama-3.1-8B").config(), 1, 256, transformers_version="5.17.0")
    assert trace.python_calls == pytest.approx(6248, rel=0.03)
