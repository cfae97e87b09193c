"""The sweep over a model's layers, and the further steps of one model."""

from dataclasses import replace

import pytest
import torch

from gpubench.base.errors import UserError
from gpubench.benchmarks.gemm import layer_decode
from gpubench.config.families.gemm import LayerDecodeSettings
from gpubench.measure.api import Context
from gpubench.models.catalog import builtin_shapes
from tests.support.planted_curves import device_info

INFO = replace(device_info(cache_bytes=2**20), native_dtypes=frozenset({"bf16", "fp8"}))


def declared(model, dtypes=("half",)):
    return list(
        layer_decode.cases(LayerDecodeSettings(model=model, layers=2, dtypes=dtypes, batches=[3]), INFO)
    )


def test_a_layer_has_the_weights_of_the_model():
    embeddings, norms = 2 * 128256 * 4096, 65 * 4096
    weights = (builtin_shapes()["Llama-3.1-8B"]["parameters"] - embeddings - norms) / 32
    half, fp8 = declared("Llama-3.1-8B", ["half", "bf16", "fp8"])
    assert half.flops == fp8.flops == 2 * 3 * weights
    assert (half.bytes, fp8.bytes) == pytest.approx((2 * weights, weights), rel=0.002)


def test_the_check_holds_only_once_every_product_has_run():
    (case,) = declared("SmolLM2-135M")
    workload = case.setup(Context(INFO, 0, lambda: None, lambda call: call, lambda: None))
    assert len(workload.rotation) == 2
    assert not workload.check().correct
    with torch.no_grad():
        workload.rotation[1]()
    assert workload.check().correct


@pytest.mark.parametrize("model", ["OLMoE-1B-7B", "Llama-3.1-8b"])
def test_only_a_dense_built_in_shape_is_taken(model):
    with pytest.raises(UserError, match="dense built-in shape"):
        declared(model)
