"""The serving curves: each kernel small, on the CPU, and what the reader makes of planted rows."""

from dataclasses import replace

import pytest
import torch

from gpubench.benchmarks.operators import engine, serving_curves
from gpubench.benchmarks.operators.pool import Pool
from gpubench.config.families.operators import ServingSettings
from gpubench.measure.api import Context, Unsupported
from gpubench.prediction.serving.refined import measured_rates
from tests.models.fused.conftest import interpreter  # noqa: F401
from tests.support.planted_curves import device_info, row

_PLAIN = device_info(cache_bytes=2**16)
HOPPER = replace(
    _PLAIN,
    facts=_PLAIN.facts.model_copy(update={"compute_capability": "9.0"}),
    native_dtypes=frozenset({"bf16", "fp8"}),
    triton=True,
)


def declared(info):
    return list(serving_curves.cases(ServingSettings(dtype="half"), info))


def pool_of(dtype):
    torch.manual_seed(0)
    return Pool.of(Context(HOPPER, 0, lambda: None, lambda call: call, lambda: None), dtype, 2**21)


def scaled_grouped_mm(x, weights, x_scales, scales, ends, **options):
    on_meta = (each.to("meta") for each in (x, weights, x_scales, scales, ends))
    REAL_GROUPED(*on_meta, **options)  # torch's own checks of layouts and dtypes
    parts = (x.float() * x_scales[:, None]).tensor_split(ends[:-1].tolist())
    return torch.cat([part @ w.float() * s for part, w, s in zip(parts, weights, scales, strict=True)])


REAL_GROUPED = torch._scaled_grouped_mm


@pytest.mark.parametrize(
    ("build", "point", "owner", "name", "stand_in"),
    [
        (engine.fp8_projection, (3, 256, 64), torch, "_scaled_mm", torch._scaled_mm),
        (engine.fp8_experts, (5, 2), torch, "_scaled_grouped_mm", scaled_grouped_mm),
        (engine.flash_decode, (64, 48, 2, 3), engine.F, "scaled_dot_product_attention", None),
    ],
)
def test_a_check_of_torchs_kernel_tells_right_from_wrong(build, point, owner, name, stand_in, monkeypatch):
    right = stand_in or getattr(owner, name)
    monkeypatch.setattr(owner, name, right)
    workload = build(pool_of(torch.bfloat16), *point)
    workload.call()
    assert workload.check().correct
    monkeypatch.setattr(owner, name, lambda *given, **options: right(*given, **options).roll(1, -1))
    assert not workload.check().correct


def test_fp8_activations_are_never_the_weights_own_values(monkeypatch):
    given = []
    monkeypatch.setattr(torch, "_scaled_mm", lambda x, weight, *_, **__: given.append((x, weight.T)))
    monkeypatch.setattr(engine, "_narrow_pool", lambda pool, _: Pool(pool.context, torch.float8_e4m3fn, 1))
    engine.fp8_projection(pool_of(torch.bfloat16), 768, 1024, 768).call()  # The pool holds one such slice.
    ((x, weight),) = given
    assert not torch.equal(x.float(), weight.float())


def test_a_kernel_that_torch_lacks_is_unsupported():
    with pytest.raises(Unsupported, match="no grouped fp8 product here"):
        engine.fp8_experts(pool_of(torch.bfloat16), 4, 2).call()


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize(
    ("build", "point"),
    [
        (engine.int4_triton, (1, 256, 128, 2)),
        (engine.int4_triton, (130, 256, 64)),
        (engine.latent_decode, (32, 70, 2)),
        (engine.latent_decode, (16, 300, 1)),
        (engine.fused_decode, (64, 256, 1, 2)),
    ],
)
def test_the_triton_kernels_are_right(build, point, monkeypatch):
    monkeypatch.setattr(engine, "_ROWS", slice(None))
    monkeypatch.setattr(engine, "_COLUMNS", slice(None))
    check = build(pool_of(torch.float16), *point).check()
    assert check.correct
    assert 0 < check.error < 0.002


@pytest.mark.parametrize(("capability", "shared_kib"), [(90, 227), (86, 99)])
def test_the_widest_tiles_compile_and_fit(capability, shared_kib):
    pytest.importorskip("triton")
    from tests.support.offline_triton import compiling_for

    with compiling_for(capability) as kernels:
        engine.int4_triton(pool_of(torch.bfloat16), 128, 256, 64).call()
        engine.latent_decode(pool_of(torch.bfloat16), 64, 64, 1).call()
    assert [kernel.metadata.shared <= shared_kib * 1024 for kernel in kernels.values()] == [True, True]


def test_what_a_device_lacks_is_skipped_with_a_reason():
    cases = declared(HOPPER)
    assert len({case.name for case in cases}) == len(cases)
    assert not any(case.skip for case in cases)
    assert all(case.skip for case in declared(device_info(graphs=False, kind="cpu")))
    for case in declared(_PLAIN):
        assert bool(case.skip) == (case.params["bits"] == 8 or case.implementation == "triton")


def test_each_declared_curve_gives_its_planted_rate():
    """Flash attention is planted as the slower kernel."""
    flops = {"projection": {16: 8e14, 8: 16e14, 4: 4e14}, "experts": {16: 7e14, 8: 11e14, 4: 3e14}}
    reads = {"projection": 3e12, "experts": 3e12, "decode_attention": 3.2e12, "latent_attention": 2.5e12}

    def planted(case):
        curve, bits = case.params["curve"], case.params["bits"]
        seconds = case.bytes / reads[curve] + 4e-6
        if case.params.get("rows", 0) > 16:
            seconds = case.flops / flops[curve][bits]
        found = row(
            "serving_curves", case.name, seconds * (1 + (case.implementation == "flash")), case.params
        )
        return found.model_copy(update={"flops": case.flops})

    expected = {
        **{"fp8_flops_per_s": 8e14, "packed_flops_per_s": 2e14, "expert_flops_per_s": 3.5e14},
        **{"expert_fp8_flops_per_s": 5.5e14, "expert_packed_flops_per_s": 1.5e14},
        **{"fp8_bytes_per_s": 3e12, "cache_bytes_per_s": 3.1e12, "latent_bytes_per_s": 2.5e12},
    }
    found = measured_rates(map(planted, declared(HOPPER)), flops_per_s=4e14, bandwidth=3.1e12)
    assert found == pytest.approx(expected, rel=0.03)
    assert measured_rates([], 4e14, 3.1e12) == {}
