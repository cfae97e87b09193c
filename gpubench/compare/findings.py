"""What a comparison comes to, in sentences."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from gpubench.analysis.results import Row
from gpubench.base.numbers import counted, duration, figures
from gpubench.compare.model import ComparisonRow, PairSummary, Uncompared, Verdict
from gpubench.compare.sides import MEASURED, Pair, Side
from gpubench.compare.speedup import (
    clock_of,
    different_work,
    noise_of,
    speedup_between,
    speedup_of,
    times,
    work_of,
)
from gpubench.config.families.models import MODEL_DECODE
from gpubench.config.modes import DECODE_MODES, host_paced
from gpubench.config.noise import NoiseSettings
from gpubench.store.manifest import digest_of

# What marks the finding that the terminal shows too.
STRAGGLER = "is a straggler among"
# What marks the one that is no answer, and so does not open the page.
NOTHING_IN_COMMON = "have no case in common that can be compared"

# From this ratio of bandwidths on, a reader expects decode to be plainly faster.
NOTABLE_BANDWIDTH_RATIO = 1.1


def _counts(pair: Pair, summary: PairSummary, rows: Sequence[ComparisonRow]) -> str:
    if not rows:
        return f"{pair.other.label} and {pair.base.label} {NOTHING_IN_COMMON}."
    text = (
        f"Of {counted(len(rows), 'common case')}, {pair.other.label} is faster than "
        f"{pair.base.label} in {summary.faster}, slower in {summary.slower} and the same in {summary.same}"
    )
    if summary.inconclusive:
        text += f"; {summary.inconclusive} {'is' if summary.inconclusive == 1 else 'are'} inconclusive"
    causes = Counter(row.cause for row in rows if row.verdict in ("faster", "slower"))
    if causes:
        text += ". The differences by cause: " + ", ".join(f"{name} {n}" for name, n in causes.most_common())
    return text + "."


def _roof_rows(pair: Pair, roof: str) -> tuple[Row, Row] | None:
    """The rows that set a roof in the two runs."""
    old, new = pair.base.source(roof), pair.other.source(roof)
    return (old, new) if old and new else None


def _roof_ratio(pair: Pair, roof: str, noise: NoiseSettings) -> tuple[Verdict | None, str]:
    """The verdict on a measured roof's ratio, and its interval."""
    if not (rows := _roof_rows(pair, roof)):
        return None, ""
    old, new = rows
    ratio = speedup_between(old, new, new.value * new.median_s / (old.value * old.median_s))
    return ratio.verdict(noise_of(clock_of(new, pair.other.report.manifest.device), noise)), ratio.interval


def _roofs(pair: Pair, noise: NoiseSettings, conclusive: bool) -> str | None:
    """Of the roofs whose ratio the passes settle, or of the others."""
    old, new = pair.roofs
    roofs = [("bandwidth_gbs", "memory bandwidth", "GB/s", old.bandwidth_gbs, new.bandwidth_gbs)]
    roofs += [
        (f"peak_tflops.{dtype}", f"{dtype} peak", "TFLOP/s", old.peak_tflops[dtype], new.peak_tflops[dtype])
        for dtype in ("bf16", "fp16", "fp32")
        if dtype in old.peak_tflops and dtype in new.peak_tflops
    ][:1]
    parts: list[str] = []
    for roof, name, unit, then, now in roofs:
        verdict, interval = _roof_ratio(pair, roof, noise)
        if then and now and not pair.same_model and conclusive == (verdict != "inconclusive"):
            multiple = times(now / then) if conclusive else f"an inconclusive multiple ({interval}) of"
            whose = f"its {name}" if parts else f"the {name} of {pair.base.label}"
            alike = ", the same within noise" * (verdict == "same")
            parts.append(f"{multiple} {whose} ({figures(now)} against {figures(then)} {unit}{alike})")
    basis = "" if pair.basis == MEASURED else f", by {pair.basis}"
    return f"{pair.other.label} has {', and '.join(parts)}{basis}." if parts else None


def _is_sound(row: Row) -> bool:
    return row.credible and not {"disturbed", "slowed"}.intersection(row.flags)


def _sound(pair: Pair, rows: Sequence[ComparisonRow]) -> list[tuple[ComparisonRow, Row]]:
    """The rows fit to quote, each with the run's own: conclusive, by the device's clock, and unflagged."""
    own = {match.key: match.new for match in pair.matches if _is_sound(match.old) and _is_sound(match.new)}
    return [
        (row, own[key])
        for row in rows
        if row.clock == "device"
        and row.verdict != "inconclusive"
        and (key := (row.benchmark, row.case)) in own
    ]


def _decode(pair: Pair, sound: Sequence[tuple[ComparisonRow, Row]]) -> str | None:
    """The largest model at its smallest batch, in each mode that the device paces, the best first."""

    def rank(own: Row) -> tuple[int, int, float]:
        return own.params["batch"], own.params["context"], -own.bytes

    steps = [(row, own) for row, own in sound if own.traits is MODEL_DECODE and "context" in own.params]
    if not (steps := [(row, own) for row, own in steps if own.params.get("mode") in DECODE_MODES]):
        return None
    lead = min((own for _, own in steps), key=rank).params
    alike = [
        (row, DECODE_MODES[own.params["mode"]].label)
        for row, own in steps
        if all(own.params[name] == lead[name] for name in ("model", "batch", "context"))
    ]
    (best, how), *others = sorted(alike, key=lambda step: -step[0].value)
    rates = f"{figures(best.value)} against {figures(best.baseline_value)} {best.unit}"
    text = (
        f"At batch {lead['batch']}, {pair.other.label} decodes {lead['model']} {times(best.speedup)} as fast "
        f"as {pair.base.label} {how} ({rates}{', the same within noise' * (best.verdict == 'same')})"
    )
    text += "".join(f", and {times(row.speedup)} {label}" for row, label in others[:1])
    if best.benchmark in pair.edited:
        text += ". The runs' code for it differs, which may be part of the cause"
    elif best.cause in ("bandwidth", "compute") and best.expected:
        text += f". The cause is {best.cause}, whose roof allows {times(best.expected)}"
    return text + "."


def _sustained(pair: Pair, noise: NoiseSettings) -> str | None:
    """What a long job gets, where the bursts do not tell it."""
    for dtype in pair.base.report.roofline.sustained_tflops:
        rows = _roof_rows(pair, roof := f"sustained_tflops.{dtype}")
        if rows and all(map(_is_sound, rows)) and _roof_ratio(pair, roof, noise)[0] in ("faster", "slower"):
            old, new = rows
            sides = zip((pair.other, pair.base), (new, old), strict=True)
            held = [side.label for side, row in sides if "throttled" in row.flags]
            throttled = ["", f"; {''.join(held)} was throttled", "; both were throttled"][len(held)]
            return (
                f"Under sustained load, {pair.other.label} has {times(new.value / old.value)} the {dtype} "
                f"rate of {pair.base.label} ({figures(new.value)} against {figures(old.value)} TFLOP/s)"
                f"{throttled}."
            )
    return None


def _extremes(pair: Pair, sound: Sequence[tuple[ComparisonRow, Row]]) -> str | None:
    quoted = sorted((row for row, own in sound if own.traits.table != "curves"), key=lambda row: row.speedup)
    parts = [
        f"{verb} most in {row.benchmark}:{row.case} ({times(row.speedup)}, {row.cause})"
        for verb, verdict, end in (("gains", "faster", quoted[-1:]), ("loses", "slower", quoted[:1]))
        for row in end
        if row.verdict == verdict
    ]
    return f"Against {pair.base.label}, {pair.other.label} {' and '.join(parts)}." if parts else None


def _unsteady_host(side: Side, rows: Sequence[ComparisonRow]) -> str | None:
    if not side.unsteady_host or all(row.clock == "device" for row in rows):
        return None
    if side.report.manifest.device.kind == "cpu":
        return f"The {side.unsteady_host}, so its figures may not repeat."
    return (
        f"The {side.unsteady_host}. Its host-timed cases, such as decode launched from Python, "
        "describe that host and not the card."
    )


def _carried(pair: Pair, rows: Sequence[ComparisonRow]) -> str | None:
    if not (asked := [row for row in rows if row.carry_reason]):
        return None
    source, target = sorted((pair.base, pair.other), key=lambda side: not side.report.manifest.imported)
    counts = Counter(row.carries_over for row in asked)
    text = f"Results of {source.label} that carry over to {target.label}: {counts[True]}"
    text += f"; that do not: {counts[False]}"
    if untold := [row for row in asked if row.carries_over is None]:
        text += f"; that cannot be told: {len(untold)} ({untold[0].case}: {untold[0].carry_reason})"
    return text + "."


def _eager_decode(pair: Pair, rows: Sequence[ComparisonRow], noise: NoiseSettings) -> str | None:
    """Why more bandwidth does not reach eager decode, from the largest model at the smallest batch."""
    bandwidths = [side.report.roofline.bandwidth_gbs or 0 for side in (pair.base, pair.other)]
    if not min(bandwidths) or max(bandwidths) < NOTABLE_BANDWIDTH_RATIO * min(bandwidths):
        return None
    narrow, wide = (pair.base, pair.other) if bandwidths[1] > bandwidths[0] else (pair.other, pair.base)
    compared = {(row.benchmark, row.case): row for row in rows if row.benchmark == MODEL_DECODE.name}
    eager = [wide.rows[key] for key in compared if host_paced(wide.rows[key].params)]
    bound = [row for row in eager if wide.host_evidence(row) and narrow.host_evidence(narrow.rows[row.key])]
    if not bound or _roof_ratio(pair, "bandwidth_gbs", noise)[0] == "inconclusive":
        return None
    row = max(bound, key=lambda row: (-row.params["batch"], row.bytes))
    gain = max(bandwidths) / min(bandwidths)
    speedup, floor = speedup_of(narrow.rows[row.key], row, gain), compared[row.key].noise
    outcome = "gains by the host alone" if speedup.verdict(floor) == "faster" else "is no faster"
    if speedup.verdict(floor) == "inconclusive":
        outcome = "falls short of that" if speedup.high and speedup.high < gain else "need not gain from it"
    text = (
        f"{wide.label} has {gain:.2f}x the memory bandwidth of {narrow.label}, "
        f"yet its eager decode of {row.params['model']} at batch {row.params['batch']} {outcome} "
        f"({speedup.stated(floor)}), because the host sets the pace by launching one kernel at a time"
    )
    twin = wide.twin(row)
    if not twin or twin.key not in compared:
        return f"{text}: {wide.host_evidence(row)}."
    replayed = speedup_of(narrow.rows[twin.key], twin, gain).stated(compared[twin.key].noise)
    return (
        f"{text}: the GPU needs only {duration(twin.median_s)} of each {duration(row.median_s)} step. "
        f"Replayed from a graph, the step's speed-up over {narrow.label} is {replayed}."
    )


def _left_out(pair: Pair, uncompared: Sequence[Uncompared]) -> str | None:
    counts = Counter(item.kind for item in uncompared)
    words = {
        "wrong result": "gave a wrong result",
        "different work": "did different work",
        "only in baseline": f"ran only on {pair.base.label}",
        "only in run": f"ran only on {pair.other.label}",
    }
    parts = [f"{count} {words[kind]}" for kind, count in counts.items()]
    names = f"{pair.other.label} and {pair.base.label}"
    return f"Cases that are not compared between {names}: {', '.join(parts)}." if parts else None


def _disturbed(pair: Pair, rows: Sequence[ComparisonRow]) -> str | None:
    keys = {(row.benchmark, row.case) for row in rows}
    compared = [(match.old, match.new) for match in pair.matches if match.key in keys]
    parts = [
        f"{count} on {side.label}"
        for at, side in enumerate((pair.base, pair.other))
        if (count := sum("disturbed" in both[at].flags for both in compared))
    ]
    if not parts:
        return None
    return f"Other work disturbed some of the compared cases, which can itself move them: {', '.join(parts)}."


def _method(pair: Pair) -> str | None:
    changed = sorted({change.field.split(".")[1] for change in pair.changes if change.kind == "method"})
    if not changed:
        return None
    return (
        f"{pair.other.label} and {pair.base.label} did not measure {', '.join(changed)} with the same code "
        "or load, which can itself move a result."
    )


def pair_findings(
    pair: Pair,
    summary: PairSummary,
    rows: Sequence[ComparisonRow],
    uncompared: Sequence[Uncompared],
    noise: NoiseSettings,
) -> list[str | None]:
    """The soundest first: what the device's clock settles, what to beware of, the counts, and then the rest.

    Each kind of sentence keeps its place, with None where there is nothing to say.
    """
    sound, roofs = _sound(pair, rows), _roofs(pair, noise, conclusive=True)
    return [
        roofs if pair.basis == MEASURED else None,
        _decode(pair, sound),
        _disturbed(pair, rows),
        _method(pair),
        _unsteady_host(pair.base, rows),
        _unsteady_host(pair.other, rows),
        _carried(pair, rows),
        _sustained(pair, noise),
        _counts(pair, summary, rows),
        _extremes(pair, sound),
        _eager_decode(pair, rows, noise),
        roofs if pair.basis != MEASURED and rows else None,
        _roofs(pair, noise, conclusive=False),
        _left_out(pair, uncompared) if pair.matches else None,
    ]


def by_kind(of_pairs: Sequence[tuple[Pair, Sequence[str | None]]]) -> list[str]:
    """The findings of all pairs, so that each run's best comes before any run's least.

    That a CPU is slower than a GPU is no news, and a smoke run reaches no roof, so such pairs come last.
    """
    telling, rest = list[Sequence[str | None]](), list[Sequence[str | None]]()
    for pair, found in of_pairs:
        manifests = pair.base.report.manifest, pair.other.report.manifest
        unlike = len({(each.device.kind == "cpu", each.preset == "smoke") for each in manifests}) > 1
        (rest if unlike else telling).append(found)
    ordered = chain(*zip(*telling, strict=True), *zip(*rest, strict=True))
    return list(dict.fromkeys(filter(None, ordered)))


def _siblings(sides: Sequence[Side]) -> list[list[Side]]:
    """Groups of different cards of one model, on like hosts with one stack; the last run of each card."""
    groups: dict[str, dict[str, Side]] = defaultdict(dict)
    for side in sorted(sides, key=lambda side: side.report.manifest.date):
        manifest = side.report.manifest
        if manifest.device.uuid_hash:
            kin = [manifest.device.name, manifest.preset, manifest.host.cpu, manifest.software.model_dump()]
            groups[digest_of(kin)][manifest.device.uuid_hash] = side
    return [list(cards.values()) for cards in groups.values() if len(cards) > 1]


def _typical_rows(cards: Sequence[Side]) -> dict[tuple[str, str], Row]:
    """For each device-timed case, the row of the median card; of two, the faster."""
    found = defaultdict(list)
    for side in cards:
        for row in side.report.rows:
            if row.correct is not False and clock_of(row, side.report.manifest.device) == "device":
                found[row.key].append(row)
    return {
        key: sorted(rows, key=lambda row: row.median_s / work_of(row))[(len(rows) - 1) // 2]
        for key, rows in found.items()
    }


def _straggling(side: Side, typical: dict[tuple[str, str], Row], noise: float) -> str | None:
    """The benchmarks, or the sustained loads, in which most of this card's cases are slower."""
    groups = defaultdict(list)
    for row in side.report.rows:
        usual = typical.get(row.key)
        if usual and row.correct is not False and not different_work(usual, row):
            name = f"{row.benchmark} (sustained)" if row.timer == "sustained" else row.benchmark
            groups[name].append((speedup_of(usual, row), usual, row))
    slow = [
        (statistics.median(speedup.ratio for speedup, _, _ in group), name)
        for name, group in groups.items()
        if 2 * sum(speedup.verdict(noise) == "slower" for speedup, _, _ in group) > len(group)
    ]
    if not slow:
        return None
    text = ", ".join(f"{name} takes {1 / ratio - 1:.0%} longer" for ratio, name in sorted(slow)[:3])
    _, usual, row = min(groups[min(slow)[1]], key=lambda item: item[0].ratio)
    if row.sm_clock_mhz and usual.sm_clock_mhz and row.sm_clock_mhz * (1 + noise) < usual.sm_clock_mhz:
        text += f"; it held {row.sm_clock_mhz:.0f} MHz against {usual.sm_clock_mhz:.0f}"
    return text


def straggler_findings(sides: Sequence[Side], noise: NoiseSettings) -> list[str]:
    """A sentence for each card that lags behind others of its model."""
    findings = []
    for cards in _siblings(sides):
        typical, name = _typical_rows(cards), cards[0].report.manifest.device.name
        findings += [
            f"{side.label} {STRAGGLER} {len(cards)} {name} cards: {lag}."
            for side in cards
            if (lag := _straggling(side, typical, noise_of("device", noise)))
        ]
    return findings
