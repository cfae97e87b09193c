"""Other devices than the ones at hand, against stand-ins."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from gpubench.analysis.datasheet import find_card
from gpubench.base.errors import UserError
from gpubench.benchmarks.gemm.product import Gemm
from gpubench.config.settings import load_settings
from gpubench.measure.devices.choice import choose_device, device_names
from gpubench.measure.devices.nvml import NvmlCard
from gpubench.measure.duration import Speed, estimate_seconds
from gpubench.measure.environment import collect_manifest
from gpubench.workflow.measuring.cases import declare
from gpubench.workflow.requests import requests
from tests.support.stand_ins import A100, RTX_4090, T4, install


def declared(only=()):
    settings, info = load_settings({"only": list(only)}), choose_device("auto").describe().info
    return info, [declare(request, settings, info) for request in requests(settings)]


def cases_of(benchmark):
    return {case.name: case for case in declared([benchmark])[1][0][1]}


def test_telemetry_comes_from_the_card_under_test_whatever_its_index(monkeypatch):
    cards = {"GPU-a": {"ClockInfo": 1000}, "GPU-b": {"ClockInfo": 1410, "CurrentClocksEventReasons": 0x24}}
    install(monkeypatch, [{**A100, "uuid": "b"}, {**A100, "uuid": "a"}], cards)
    reading = choose_device("cuda:0").describe().sensor().read()
    assert (reading.sm_clock_mhz, reading.throttle_reasons) == (1410, "sw_power_cap,sw_thermal")
    assert choose_device("cuda:1").describe().sensor().read().sm_clock_mhz == 1000
    assert device_names("all") == ["cuda:0", "cuda:1"]


def test_a_mig_slice_reads_its_parents_clock_but_gets_neither_its_energy_nor_its_datasheet(monkeypatch):
    parent = {"ClockInfo": 1410, "TotalEnergyConsumption": 5000}
    install(monkeypatch, [{**A100, "uuid": "s"}], {"MIG-s": {"DeviceHandleFromMigDeviceHandle": parent}})
    described = choose_device("cuda").describe()
    assert described.info.facts.mig
    assert (described.sensor().read().sm_clock_mhz, described.sensor().energy_j()) == (1410, None)
    assert find_card(described.info.facts) is None
    assert find_card(described.info.facts.model_copy(update={"mig": False})) is not None


@pytest.mark.parametrize(
    ("cards", "reason", "clock"),
    [(None, "NVML is not usable", None), ({"GPU-u0": {"ClockInfo": 585}}, "Not Supported", 585)],
)
def test_what_nvml_cannot_give_is_null_with_the_reason(monkeypatch, cards, reason, clock):
    install(monkeypatch, [T4], cards)
    described = choose_device("cuda").describe()
    manifest = collect_manifest(described, "run", load_settings())
    assert (manifest.device.power_limit_w, manifest.device.sm_clock_mhz) == (None, clock)
    assert reason in manifest.unavailable["device.power_limit_w"]
    assert described.sensor().read().power_w is None
    assert "u0" not in manifest.model_dump_json()


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"ComputeRunningProcesses": [object()]}, "1 other compute process"),
        ({"MemoryInfo": SimpleNamespace(used=3e9)}, "holds 3.0 GB"),
        ({"MemoryInfo": SimpleNamespace(used=3e9), "DisplayActive": 1}, None),
        ({"MemoryInfo": SimpleNamespace(used=1e6), "ComputeRunningProcesses": []}, None),
    ],
)
def test_another_process_is_seen_before_and_after_a_pass(monkeypatch, card, said):
    install(monkeypatch, [], {"GPU-a": card})
    sensor = NvmlCard("a")
    for seen in (sensor.begin_watch(), sensor.end_watch()):
        assert said in seen if said else seen is None


def test_a_process_that_comes_and_goes_within_a_pass_is_seen(monkeypatch):
    card = {"ComputeRunningProcesses": []}
    install(monkeypatch, [], {"GPU-a": card})
    sensor = NvmlCard("a")
    for processes, disturbed in ((1, False), (2, True)):
        sensor.begin_watch()
        card["ComputeRunningProcesses"] = [object()] * processes
        sensor.watch()
        card["ComputeRunningProcesses"] = []
        assert bool(sensor.end_watch()) == disturbed


def test_a_t4_skips_what_it_lacks_and_holds_fp16_under_load(monkeypatch):
    install(monkeypatch, [T4])
    cases = cases_of("gemm_peak")
    assert {name for name, case in cases.items() if not case.skip} == {
        *("fp64_n2048_burst", "fp32_n8192_burst", "fp16_n8192_burst", "fp16_n8192_sustained"),
        *("fp16_tuned_burst", "fp16_tuned_sustained"),
        *("fp16_4224x3072x12288_burst", "fp16_9984x5632x8192_sustained"),
    }
    assert "emulated" in cases["bf16_n8192_burst"].skip


def test_the_standard_preset_is_budgeted_to_ten_minutes_of_a_t4(monkeypatch):
    install(monkeypatch, [T4])
    info, benchmarks = declared()
    peaks, bytes_per_s = {"fp64": 0.25e12, "fp32": 8.1e12, "fp16": 65e12}, 320e9  # its datasheet's
    speed = Speed(peaks, bytes_per_s, fill_bytes_per_s=bytes_per_s / 8, process_s=1.0, on_cpu=False)
    fitting = [
        (plan, [case for case in cases if not case.skip and case.memory_bytes <= info.free_bytes])
        for plan, cases in benchmarks
    ]
    assert all(plan.repetitions >= 20 for plan, _ in fitting)
    models = {
        case.params["model"] for plan, cases in fitting if plan.benchmark == "model_decode" for case in cases
    }
    assert models == {"SmolLM2-135M", "Llama-3.2-1B"}
    assert sum(estimate_seconds(plan, cases, speed) for plan, cases in fitting) <= 600


def test_an_a100_skips_only_fp8(monkeypatch):
    install(monkeypatch, [A100])
    cases = cases_of("gemm_peak")
    assert [name for name, case in cases.items() if case.skip] == ["fp8_n8192_burst"]
    assert "fp64_n8192_burst" in cases


def test_buffers_take_a_quarter_of_memory_or_what_is_free_but_never_fit_the_cache(monkeypatch):
    totals = []
    for free_bytes in (24e9, 23e9, 2e9, 1e8):
        install(monkeypatch, [RTX_4090], free_bytes=free_bytes)
        totals.append(cases_of("bandwidth")["read"].bytes)
    assert totals[0] == totals[1] >= 0.25 * RTX_4090["total_memory"]
    assert totals[2] < 2e9
    assert totals[3] >= 4 * RTX_4090["L2_cache_size"]


def test_rocm_makes_no_nvml_call(monkeypatch):
    card = {"name": "AMD Instinct MI300X", "gcnArchName": "gfx942:sramecc+", "total_memory": 206e9}
    install(monkeypatch, [card], hip="6.4")
    touched = []
    monkeypatch.setitem(sys.modules, "pynvml", SimpleNamespace(nvmlInit=lambda: touched.append("init")))
    described = choose_device("auto").describe()
    assert (described.info.facts.kind, described.info.half_dtype()) == ("rocm", "bf16")
    assert described.info.cache_bytes >= 256 * 2**20
    assert described.sensor().read().sm_clock_mhz is None
    assert not touched


@pytest.mark.parametrize(
    ("chip", "dtype"), [("gfx942", torch.float8_e4m3fnuz), ("gfx950", torch.float8_e4m3fn), ("gfx90a", None)]
)
def test_an_amd_card_multiplies_its_own_fp8(monkeypatch, chip, dtype):
    install(monkeypatch, [{**A100, "gcnArchName": chip}], hip="7.0")
    device, given = choose_device("auto"), []
    info = replace(device.describe().info, torch_device="cpu")
    assert (info.dtype_problem("fp8") is None) == bool(dtype)
    if dtype:
        monkeypatch.setattr(torch, "_scaled_mm", lambda a, b, **_: given.extend([a.dtype, b.dtype]))
        Gemm("fp8", 16, 16, 16, "nt").workload(device.context(info, 0)).first_call()
        assert given == [dtype, dtype]


def test_every_event_bit_of_nvml_is_kept(monkeypatch):
    install(monkeypatch, [], {"GPU-a": {"CurrentClocksEventReasons": 0xE04}})
    assert NvmlCard("a").read().throttle_reasons == "sw_power_cap,board_limit,reliability,0x800"


def test_mps_is_timed_between_its_own_synchronizations(monkeypatch):
    log = []
    monkeypatch.setitem(sys.modules, "pynvml", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "synchronize", lambda: log.append("synchronize"))
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10**10)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 0)
    device = choose_device("auto")
    device.device_seconds(lambda: log.append("call"))
    assert log == ["synchronize", "call", "synchronize"]
    assert device.describe().info.dtype_problem("fp64")


@pytest.mark.parametrize(("name", "cause"), [("cuda:1", "sees 1 GPU"), ("rocm", "not for ROCm")])
def test_a_device_that_is_not_there_is_an_error(monkeypatch, name, cause):
    install(monkeypatch, [T4])
    with pytest.raises(UserError, match=cause):
        choose_device(name)


def test_timing_waits_in_proportion_to_the_memory_that_went_back_to_the_driver(monkeypatch):
    install(monkeypatch, [A100])
    device, reserved, rests = choose_device("cuda"), [39e9], []
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: reserved[-1])
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: reserved.append(0))
    monkeypatch.setattr(device, "now_s", lambda: 100 + sum(rests))
    monkeypatch.setattr(device, "rest", rests.append)
    for _ in range(2):
        device.release_memory()
        device.wait_until_quiet()
    assert 0.2 < rests[0] < 0.5
    assert rests[1] == pytest.approx(0)
