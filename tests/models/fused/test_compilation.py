"""What the interpreter cannot show: that the kernels compile for real GPUs, and fit them."""

import re

import pytest
import torch

pytest.importorskip("triton")

from triton import JITFunction

from gpubench.models.fused import attention, overlap, pointwise, products
from gpubench.models.fused.decoder import Decoder
from gpubench.models.fused.tiles import MOST_SPLITS, attention_tile
from gpubench.models.fused.weights import read_weights, rotary_table
from tests.support.offline_triton import compiling_for
from tests.support.tiny_models import tiny_model

# The most shared memory that a program may have, by compute capability.
SHARED_BYTES = {86: 99 * 1024, 90: 227 * 1024}


@pytest.mark.parametrize(("capability", "batches"), [(90, (1, 64)), (86, (8, 64))])
def test_a_step_compiles_and_fits(capability, batches):
    model = tiny_model("qwen3", torch.bfloat16, head_dim=128, vocab_size=128)
    with compiling_for(capability) as kernels:
        for batch in batches:
            Decoder(read_weights(model), rotary_table(model, 512), batch).step()
    assert len(kernels) >= 7
    for kernel in kernels.values():
        assert kernel.metadata.shared <= SHARED_BYTES[capability]
        # A kernel that starts early and does not wait would race with the one before it.
        assert (
            kernel.metadata.launch_pdl == ("griddepcontrol.wait" in kernel.asm["ptx"]) == (capability == 90)
        )
        if kernel.name == "_vector_kernel":
            assert set(re.findall(r"ld\.global\S*evict_first\S*\.(v\d\.b\d+)", kernel.asm["ptx"])) == {
                "v4.b32"
            }


def test_a_kernels_cache_key_does_not_depend_on_which_ran_first():
    """Or each order of cases would compile the kernels again."""
    modules = (attention, pointwise, products, overlap)
    functions = [f for module in modules for f in vars(module).values() if isinstance(f, JITFunction)]

    def keys(order):
        for function in functions:
            function.hash, function.used_global_vals = None, {}
        return {function.__name__: function.cache_key for function in order}

    assert keys(functions) == keys(functions[::-1])


@pytest.mark.parametrize("kv_heads", [1, 3, 8, 100, 5000])
@pytest.mark.parametrize("hopper", [False, True])
def test_no_context_has_more_splits_than_the_merge_takes(kv_heads, hopper):
    for context in (*range(1, 20_000, 37), 2**20 + 1):
        assert attention_tile(kv_heads, context, 128, hopper).span * MOST_SPLITS >= context
