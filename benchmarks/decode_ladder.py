"""Time the fused decoder beside stock transformers and torch.compile, and judge the speed targets.

    gpubench --run mine
    python benchmarks/decode_ladder.py mine

Each pass of each step runs in a fresh process. The roofs and the predictions come from the stored run, and so
do the steps of the parts that are left out. The exit status is 1 if a step fails or a target is missed.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch

from gpubench.analysis.datasheet import find_card, pin_rate_gbs
from gpubench.analysis.results import RunReport
from gpubench.base.errors import EXIT_FAILED, UserError, plain_errors
from gpubench.base.locks import device_lock
from gpubench.benchmarks.models import model_decode
from gpubench.benchmarks.models.shared import Subject, subjects
from gpubench.compare.speedup import noise_of
from gpubench.config.families import GEMM_PEAK, MODEL_DECODE
from gpubench.config.families.models import ModelDecodeSettings
from gpubench.config.modes import FUSED
from gpubench.config.settings import Settings, load_settings
from gpubench.measure.api import Case, Check, Context, DeviceInfo, Workload
from gpubench.measure.bench import inspect_device
from gpubench.measure.harness import Harness
from gpubench.models.decode import DecodeStep, Prompt
from gpubench.report.stages import analyse
from gpubench.store.raw import FAILED
from gpubench.store.runs import open_run

LARGE, SMALL = "Llama-3.1-8B", "Llama-3.2-1B"
CONTEXT, LONG_CONTEXT = 256, 8192
REPETITIONS = 20
# By a word of the card's name: the least share of the read roof for LARGE and for SMALL, and the least gain
# on torch.compile.
CARD_TARGETS = {"H100": (0.92, 0.82, 1.1), "H200": (0.87, 0.73, 1.2)}
LONG_SHARE = 0.85  # of weights and cache together
# The best shapes that mamf-finder found on an H100. The standard preset measures them.
RIVAL_SHAPES = {"burst": "4224x3072x12288", "sustained": "9984x5632x8192"}


class Step(NamedTuple):
    model: str
    mode: str
    batch: int
    context: int = CONTEXT

    @property
    def case(self) -> str:
        return f"{self.model}_{self.mode}_b{self.batch}_c{self.context}"


PARTS = {
    "fused": (Step(LARGE, "fused", 1), Step(LARGE, "fused", 64), Step(SMALL, "fused", 1)),
    "long": (Step(LARGE, "fused", 1, LONG_CONTEXT), Step(LARGE, "fused", 32, LONG_CONTEXT)),
    "graph": (Step(LARGE, "graph", 1), Step(LARGE, "graph", 64)),
    "compile": (Step(LARGE, "compile", 1),),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    pass_medians_s: Sequence[float]
    details: Mapping[str, Any]  # with `weight_bytes` and `kv_bytes`
    source: str


@dataclass(frozen=True)
class Result:
    quantity: str
    value: float | None
    form: str  # of the value and its limit
    least: float | None = None
    most: float | None = None

    @property
    def missed(self) -> bool:
        if self.value is None:
            return False
        return self.value < (self.least or 0) or self.value > (self.most or float("inf"))

    def cells(self) -> tuple[str, ...]:
        limits = {"at least": self.least, "at most": self.most}
        target = "".join(f"{word} {self.form.format(limit)}" for word, limit in limits.items() if limit)
        if self.value is None:
            return self.quantity, "not measured", target, ""
        verdict = "MISSED" if self.missed else "met"
        return self.quantity, self.form.format(self.value), target, verdict if target else ""


def compiled_workload(subject: Subject, batch: int, context: Context) -> Workload:
    """`graph` mode's step, with the model under torch.compile."""
    model = subject.model(context)
    prompt = Prompt(model, CONTEXT)
    step, expected = DecodeStep(prompt, batch), prompt.expected
    # The layers' counters are views of one tensor, which would cost the compiled code a copy of each.
    lengths = [layer.cumulative_length.clone() for layer in step.cache.layers]
    for layer, length in zip(step.cache.layers, lengths, strict=True):
        layer.cumulative_length = length
    model.compile(fullgraph=True, dynamic=False)
    outputs: list[torch.Tensor] = []

    def turned_back_step() -> None:
        torch._foreach_zero_(lengths)
        torch._foreach_add_(lengths, CONTEXT - 1)
        outputs[:] = [step()]  # A replay writes into the tensor of the call that was captured.

    turned_back_step()
    replay = context.capture(turned_back_step)

    def check() -> Check:
        step.restore()  # This also keeps the step alive, whose cache the graph points to.
        replay()
        return subject.check(outputs[0], (0, -1), expected)

    return Workload(replay, check)


def _case(step: Step, info: DeviceInfo) -> Case:
    mode = "graph" if step.mode == "compile" else step.mode
    settings = ModelDecodeSettings.model_validate(
        {"models": [step.model], "dtype": "bf16", "modes": [mode], "batches": [step.batch]}
        | {"contexts": [step.context], "energy": False}
    )
    (case,) = model_decode.cases(settings, info)
    if step.mode != "compile":
        return case
    (subject,) = subjects(settings.models, settings.dtype, info)
    return replace(case, name=step.case, setup=partial(compiled_workload, subject, step.batch))


def _time(step: Step, harness: Harness, passes: int) -> Timing | str:
    """The timing, or why there is none."""
    case, medians_s = _case(step, harness.info), []
    if case.skip:
        return case.skip
    for _ in range(passes):
        (outcome,) = harness.run([case], {})
        if not (outcome.timed and outcome.check and outcome.check.correct):
            return outcome.reason or outcome.status
        medians_s.append(statistics.median(sample.seconds for sample in outcome.timed.samples))
        print(f"{step.case}: {1e3 * medians_s[-1]:.3f} ms", file=sys.stderr, flush=True)
    (subject,) = subjects([step.model], "bf16", harness.info)
    details = subject.details(step.batch, step.batch, step.context)
    return Timing(statistics.median(medians_s), medians_s, details, "timed now")


def measure(
    parts: Sequence[str], passes: int, report: RunReport, settings: Settings
) -> dict[Step, Timing | str]:
    bench = inspect_device(settings, settings.device, report.run)
    info, stored = bench.description.info, report.manifest.device
    if info.facts.name != stored.name:
        raise UserError(
            f"Run {report.run} is of a {stored.name}, and this device is a {info.facts.name}. "
            "Give a run of this card."
        )
    if info.facts.uuid_hash != stored.uuid_hash:
        print(f"Run {report.run} is of another card of this model.\n")
    harness = Harness(bench.device, info, settings.seed, REPETITIONS, settings.timeout_s)
    with device_lock(bench.description.lock_name):
        # Each process would compile anew, so that part has one pass.
        return {
            step: _time(step, harness, 1 if part == "compile" else passes)
            for part in parts
            for step in PARTS[part]
        }


def stored_outcomes(report: RunReport) -> dict[Step, Timing | str]:
    """The timing of each step that the run tried, or how it failed."""
    steps = {(MODEL_DECODE.name, step.case): step for part in PARTS.values() for step in part}
    source = f"run {report.run}"
    outcomes: dict[Step, Timing | str] = {
        step: f"{case.reason} ({source})"
        for case in report.skipped
        if case.status in FAILED and (step := steps.get((case.benchmark, case.case)))
    }
    for row in report.rows:
        if (step := steps.get(row.key)) and row.params.get("dtype") == "bf16":
            timing = Timing(row.median_s, row.pass_medians_s, row.details, source)
            outcomes[step] = timing if row.correct else f"its result did not pass the check ({source})"
    return outcomes


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def decode_results(report: RunReport, timings: Mapping[Step, Timing]) -> Iterator[Result]:
    def share(step: Step, *read: str) -> float | None:
        timing = timings.get(step)
        gbs = timing and sum(timing.details[key] for key in read) / timing.seconds / 1e9
        return _ratio(gbs, report.roofline.read_gbs)

    def gain(mode: str, batch: int) -> float | None:
        other, fused = timings.get(Step(LARGE, mode, batch)), timings.get(Step(LARGE, "fused", batch))
        return other.seconds / fused.seconds if other and fused else None

    name = report.manifest.device.name
    *least_shares, least_gain = next((own for word, own in CARD_TARGETS.items() if word in name), [None] * 3)
    for model, least in zip((LARGE, SMALL), least_shares, strict=True):
        reached = share(Step(model, "fused", 1), "weight_bytes")
        yield Result(f"{model}, batch 1: weights read / read roof", reached, "{:.1%}", least)
    for step in PARTS["long"]:
        quantity = f"{LARGE}, batch {step.batch}, context {step.context}: weights and cache / read roof"
        yield Result(quantity, share(step, "weight_bytes", "kv_bytes"), "{:.1%}", LONG_SHARE)
    yield Result(f"{LARGE}, batch 1: against torch.compile", gain("compile", 1), "{:.2f}x", least_gain)
    yield Result(f"{LARGE}, batch 1: against graph mode", gain("graph", 1), "{:.2f}x")
    yield Result(f"{LARGE}, batch 64: against graph mode", gain("graph", 64), "{:.2f}x", 2.0)
    errors = [
        abs(row.error) for row in report.predictions if row.mode == FUSED.name and row.error is not None
    ]
    median = statistics.median(errors) if errors else None
    yield Result(f"fused prediction: median error of {len(errors)} steps", median, "{:.1%}", most=0.05)


def roof_results(report: RunReport, settings: Settings) -> Iterator[Result]:
    roofs, facts = report.roofline, report.manifest.device
    pin_gbs = pin_rate_gbs(facts, find_card(facts, []))
    least_searched = 1 - noise_of("device", settings.noise)
    yield Result("bandwidth roof / pin rate", _ratio(roofs.bandwidth_gbs, pin_gbs), "{:.1%}", 0.95)
    tflops = {row.case: row.value for row in report.rows if row.benchmark == GEMM_PEAK.name and row.correct}
    for regime, roof in (("burst", roofs.peak_tflops), ("sustained", roofs.sustained_tflops)):
        for shape in ("n8192", RIVAL_SHAPES[regime]):
            rival = tflops.get(f"bf16_{shape}_{regime}")
            yield Result(f"bf16 {regime} roof / {shape}", _ratio(roof.get("bf16"), rival), "{:.3f}", 1.0)
            # The roof is the best of all rows, the rival's included. So the search is judged by itself, and
            # may trail by the rerun noise.
            searched = _ratio(tflops.get(f"bf16_tuned_{regime}"), rival)
            yield Result(f"its searched shape / {shape}, {regime}", searched, "{:.3f}", least_searched)


def _print_table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    for line in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(line)} |")
    print()


def show(report: RunReport, measured: Mapping[Step, Timing | str], settings: Settings) -> bool:
    """Print the tables as Markdown. Whether every step ran, and no target was missed."""
    outcomes = {**stored_outcomes(report), **measured}
    timings = {step: outcome for step, outcome in outcomes.items() if isinstance(outcome, Timing)}
    results = [*decode_results(report, timings), *roof_results(report, settings)]
    print(f"## {report.run}: {report.manifest.device.name}\n")
    steps = [
        (step.case, f"{1e3 * t.seconds:.3f}", ", ".join(f"{1e3 * s:.3f}" for s in t.pass_medians_s), t.source)
        for step, t in timings.items()
    ]
    _print_table(("step", "ms", "by pass", "source"), steps)
    _print_table(("quantity", "measured", "target", "verdict"), [result.cells() for result in results])
    for step in outcomes.keys() - timings.keys():
        print(f"{step.case} failed: {outcomes[step]}")
    return len(timings) == len(outcomes) and not any(result.missed for result in results)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", metavar="RUN", help="a stored run of this card: its name or folder")
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=list(PARTS), help="what to time; none needs no GPU"
    )
    parser.add_argument("--passes", type=int, default=2, choices=range(1, 10), metavar="N", help="default: 2")
    parser.add_argument("--device", default="auto", help="as for gpubench")
    arguments = parser.parse_args(argv)
    with plain_errors():
        settings = load_settings({"device": arguments.device})
        report = analyse(open_run(arguments.run), settings)
        measured = measure(arguments.parts, arguments.passes, report, settings) if arguments.parts else {}
        return 0 if show(report, measured, settings) else EXIT_FAILED


if __name__ == "__main__":
    raise SystemExit(main())
