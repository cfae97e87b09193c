"""Why a row differs between two runs. A cause is named only on evidence that the runs hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from gpubench.analysis.limits import last_cache_bytes
from gpubench.analysis.links import MIN_STREAMING_BYTES
from gpubench.analysis.results import Row
from gpubench.analysis.summary import THROTTLING
from gpubench.base.numbers import binary_size, duration, figures, unit_text
from gpubench.compare.model import Cause
from gpubench.compare.roofs import Floor, floor_of
from gpubench.compare.sides import MEASURED, MIN_SHARE_OF_ROOF, Pair, Side
from gpubench.compare.speedup import CARD_SPREAD, speedup_of, times, work_of

# An explanation may leave this share of a difference unaccounted for, or overshoot it by as much.
UNEXPLAINED_SHARE = 1 / 3
# Kernels that no roof limits move by a few percent between cards too. So a roof is a cause only where a row
# gains at least this share, in logarithms, of what the roof gains.
MIN_SHARE_OF_GAIN = 0.2
# A launch that is less than this share of a row's time is not worth a sentence.
NOTABLE_LAUNCH_SHARE = 0.05

Explanation = tuple[Cause, str]  # with its evidence, in sentences that name the runs
Floors = tuple[Floor, Floor]  # of the baseline, and of the run


def _accounts_for(change: float, *bounds: float) -> bool:
    """Does some amount between the bounds have the direction of `change`, and about its size?"""
    return abs(change - min(max(change, min(bounds)), max(bounds))) <= UNEXPLAINED_SHARE * abs(change)


def _follows(speedup: float, *ratios: float) -> bool:
    return _accounts_for(math.log(speedup), *map(math.log, ratios))


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _limit(floors: Floors) -> Cause:
    return "compute" if max(floors, key=lambda floor: floor.seconds).limit == "compute" else "bandwidth"


@dataclass(frozen=True)
class Difference:
    """One case in a run and in its baseline."""

    pair: Pair
    old: Row
    new: Row
    speedup: float

    def explain(self) -> Explanation:
        """The cause of a difference that is beyond noise, and the evidence for it."""
        pair, stack = self.pair, self._by_stack()
        if host := self.by_host():
            # Hosts with equal manifests differ by 40% in such rows. Only the card shows that they are one.
            if stack and pair.same_card and not any(change.kind == "host" for change in pair.changes):
                return stack
            return "host", _joined(host[1], self._stack and f"The software differs too ({self._stack}).")
        if self.new.traits.limit == "peer link":
            unknown = f"{self._unknown()} The runs do not record how their devices are joined."
            return self._by_link() or stack or ("unexplained", unknown)
        # On one model of device, the rows that measure a roof cannot be explained by that roof.
        own = self.new.traits.roofs.keys() & {"bandwidth_gbs", "peak_tflops", "graph_launch_us"}
        found = self._by_clock() or self._by_threads()
        if not found and not (own and pair.same_model):
            found = self._by_parts() or self._by_roof() or self._by_launch()
        if found and found[0] == "launch cost" and stack:  # A driver changes the launch, too.
            return stack[0], _joined(stack[1], self._launches())
        found = found or self._by_caches()
        if found and self.new.benchmark in pair.edited:
            return found[0], _joined(found[1], "Its code differs too, which may be part of the cause.")
        return found or stack or self._by_cap() or self._no_cause()

    def explain_no_change(self) -> Explanation | None:
        """Why a row stayed as it was, although its roof moved."""
        if (host := self.by_host()) or not (floors := self.pair.floors(self.old, self.new)):
            return host
        return "unexplained", _joined(f"It does not follow its roof. {self._roof(floors)}", self._use(floors))

    # The evidence, in words.

    def _each(self, new: str, old: str) -> str:
        return f"{new} on {self.pair.other.label} and {old} on {self.pair.base.label}"

    def _result(self) -> str:
        old, new = self.old, self.new
        if old.timer == "sustained" or old.rate_only or new.rate_only or work_of(old) != 1:
            return "runs at " + self._each(*(f"{figures(r.value)} {unit_text(r.unit)}" for r in (new, old)))
        return "takes " + self._each(duration(new.median_s), duration(old.median_s))

    def _unknown(self) -> str:
        known = "that the imported files state" if self.pair.imported else "measured"
        return f"Nothing {known} explains why it {self._result()}."

    def _saves(self, seconds: float) -> str:
        return f"{'saves' if seconds > 0 else 'costs'} {self.pair.other.label} {duration(abs(seconds))}"

    def _shares(self, floors: Floors) -> tuple[float, float]:
        """Of its roof, in the run and in the baseline."""
        first, second = floors
        return second.seconds * self.speedup / self.old.median_s, first.seconds / self.old.median_s

    def _roof(self, floors: Floors) -> str:
        (first, second), pair = floors, self.pair
        allowed = times(first.seconds / second.seconds)
        basis = "" if pair.basis == MEASURED else f", by {pair.basis}"
        if first.roof != second.roof:  # A case near the ridge can lie under another roof in each run.
            roofs = self._each(f"the {second.roof}", f"the {first.roof}")
            return f"Its roof is {roofs}, which lets {pair.other.label} be {allowed} as fast{basis}."
        if first.limit == "launch":
            return f"A launch alone takes {self._each(duration(second.seconds), duration(first.seconds))}."
        return f"The {first.roof} of {pair.other.label} is {allowed} that of {pair.base.label}{basis}."

    def _use(self, floors: Floors) -> str:
        new, old = (f"{share:.0%}" if share >= 0.01 else "under 1%" for share in self._shares(floors))
        if all(floor.limit == "launch" for floor in floors):
            return f"That is {self._each(f'{new} of its time', old)}."
        return f"The case reaches {self._each(f'{new} of that roof', old)}."

    def _launches(self) -> str | None:
        old, new = (side.report.roofline.graph_launch_us for side in (self.pair.base, self.pair.other))
        if not (old and new):
            return None
        return f"A launch in a graph takes {self._each(duration(new / 1e6), duration(old / 1e6))}."

    def _clocks(self) -> str | None:
        old, new = self.old.sm_clock_mhz, self.new.sm_clock_mhz
        if old and new and old != new:
            return f"The clock held {self._each(f'{new:.0f} MHz', f'{old:.0f} MHz')}."
        return f"The clock read {old:.0f} MHz on both." if old and new else None

    def _caps(self) -> str | None:
        pair, old, new = self.pair, self.old, self.new
        caps = [
            f"{side.label} ({', '.join(sorted(reasons))})"
            for side, row in ((pair.other, new), (pair.base, old))
            if (reasons := THROTTLING.intersection(row.throttle_reasons))
        ]
        if not caps:
            return None
        text = f"The driver throttled {' and '.join(caps)}"
        if old.power_w and new.power_w and new.timer == "sustained":  # Only a long load outlasts the sensor.
            text += f", at {self._each(f'{new.power_w:.0f} W', f'{old.power_w:.0f} W')}"
        limits = ", ".join(str(change) for change in pair.changes if change.kind == "power")
        return _joined(f"{text}.", limits and f"The limits differ ({limits}).")

    @cached_property
    def _stack(self) -> str:
        found = [
            c for c in self.pair.changes if c.is_of_stack(self.new) or c.is_of_method(self.new.benchmark)
        ]
        return ", ".join(map(str, found[:3]))

    # The causes.

    def by_host(self) -> Explanation | None:
        sides = self.pair.other, self.pair.base
        if not (evidence := sides[0].host_evidence(self.new) or sides[1].host_evidence(self.old)):
            return None
        unsteady = (side.unsteady_host and f"The {side.unsteady_host}." for side in sides)
        return "host", _joined(f"It {self._result()}. That depends on the host, as {evidence}.", *unsteady)

    def _by_threads(self) -> Explanation | None:
        pair = self.pair
        threads = next((change for change in pair.changes if change.field == "host.threads"), None)
        if not (threads and pair.same_model and pair.other.report.manifest.device.kind == "cpu"):
            return None
        return "host", f"The number of threads is {self._each(threads.new, threads.old)}."

    def _by_clock(self) -> Explanation | None:
        pair, old, new = self.pair, self.old, self.new
        if not old.sm_clock_mhz or not new.sm_clock_mhz or not pair.same_cores:
            return None
        floor = floor_of(old, pair.base.report.roofline)
        if floor and floor.roof == "memory bandwidth" and not pair.same_model:
            return None
        # Under a sustained load the cap sets the clock, and the rate follows the clock only in part.
        whole = new.sm_clock_mhz / old.sm_clock_mhz
        capped = new.timer == "sustained" and self._caps()
        if not _follows(self.speedup, whole, whole**MIN_SHARE_OF_GAIN if capped else whole):
            return None
        return "held clock or power cap", _joined(self._clocks(), self._caps())

    def _by_cap(self) -> Explanation | None:
        """The slower of the two was throttled, where no roof and no software explains the difference."""
        slower, faster = (self.old, self.new) if self.speedup > 1 else (self.new, self.old)
        if not THROTTLING.intersection(slower.throttle_reasons):
            return None
        # A reason lingers from the case before. It counts only if the clock did not stay as high.
        if slower.sm_clock_mhz and faster.sm_clock_mhz and slower.sm_clock_mhz >= faster.sm_clock_mhz:
            return None
        return "held clock or power cap", _joined(f"It {self._result()}.", self._clocks(), self._caps())

    def _roofs(self, launch: bool) -> Iterator[Floors]:
        """The floors that may limit its work: first with its data in a cache, where it may stay there.

        A sustained roof is itself set by the power cap, so only the burst roof is evidence of compute.
        """
        for cached in (False,) if self.old.traits.uncached(self.old.params) else (True, False):
            floors = self.pair.floors(
                self.old, self.new, partial(floor_of, burst=True, cached=cached, launch=launch)
            )
            if floors and max(floors, key=lambda floor: floor.seconds).limit in ("bandwidth", "compute"):
                yield floors

    @property
    def _saved_s(self) -> float:
        return self.old.median_s * (1 - 1 / self.speedup)

    @cached_property
    def _launch_saves_s(self) -> tuple[float, float]:
        """The least and the most that one launch saves, between the passes. Nothing, unless they show it."""
        old, new = (side.source("graph_launch_us") for side in (self.pair.base, self.pair.other))
        if not (old and new) or self.old.on_host_clock or "disturbed" in (*old.flags, *new.flags):
            return 0.0, 0.0
        ratio = speedup_of(old, new)
        if not (ratio.low and ratio.high) or ratio.low <= 1 <= ratio.high:
            return 0.0, 0.0
        then, now = old.pass_medians_s, new.pass_medians_s
        return min(then) - max(now), max(then) - min(now)

    def _launch_part(self) -> str:
        near, far = sorted(self._launch_saves_s, key=abs)
        most = "" if duration(abs(near)) == duration(abs(far)) else f" to {duration(abs(far))}"
        return f"{self._launches()} From pass to pass, that {self._saves(near)}{most}."

    def _work(self) -> Floors | None:
        """The floors of its work without a launch, if it comes near enough to them for them to count."""
        floors = next(self._roofs(launch=False), None)
        return floors if floors and max(self._shares(floors)) >= MIN_SHARE_OF_ROOF else None

    def _by_parts(self) -> Explanation | None:
        """One launch and the work at its roof add up to the difference. The larger part is the cause."""
        if not (floors := self._work()):
            return None
        (least_s, most_s), work_s = self._launch_saves_s, floors[0].seconds - floors[1].seconds
        if not _accounts_for(self._saved_s, work_s + least_s, work_s + most_s):
            return None
        launch_s = min(max(self._saved_s - work_s, least_s), most_s)
        if abs(launch_s) < UNEXPLAINED_SHARE * abs(work_s):
            return _limit(floors), self._on_roof(floors)
        work = f"{self._roof(floors)} That {self._saves(work_s)}."
        if abs(launch_s) > abs(work_s):
            return "launch cost", f"{self._gap()} {self._launch_part()} {work}"
        return _limit(floors), f"{self._gap()} {work} {self._launch_part()}"

    def _gap(self) -> str:
        return f"It {self._result()}, which are {duration(abs(self._saved_s))} apart."

    def _on_roof(self, floors: Floors) -> str:
        whole = floors[0].seconds / floors[1].seconds
        partly = abs(math.log(self.speedup)) < (1 - UNEXPLAINED_SHARE) * abs(math.log(whole))
        rest = f"So it gets only a part of that {'gain' if whole > 1 else 'loss'}." if partly else None
        return _joined(self._roof(floors), self._use(floors), rest)

    def _by_roof(self) -> Explanation | None:
        for floors in self._roofs(launch=True):
            # Latency and launches do not scale, so a case under its roof may follow it only part of the way.
            whole = floors[0].seconds / floors[1].seconds
            least = whole**MIN_SHARE_OF_GAIN if max(self._shares(floors)) >= MIN_SHARE_OF_ROOF else whole
            if _follows(self.speedup, whole, least):
                return _limit(floors), self._on_roof(floors)
        return None

    def _by_launch(self) -> Explanation | None:
        """One launch accounts for it. The rows do not say how many kernels a call has, so no more count."""
        (least_s, most_s), floors = self._launch_saves_s, self._work()
        if not _accounts_for(self._saved_s, least_s, most_s):
            return None
        if self.new.traits.limit == "launch":
            return "launch cost", f"It measures the launch itself, which {self._result()}."
        # A roof that pulls the other way speaks against it. Beside one that could help, it must do all alone.
        pull = (floors[0].seconds - floors[1].seconds) / self._saved_s if floors else 0.0
        if pull < -UNEXPLAINED_SHARE or (pull > UNEXPLAINED_SHARE and not least_s <= self._saved_s <= most_s):
            return None
        return "launch cost", _joined(self._gap(), self._launch_part(), floors and self._against_roof())

    def _by_caches(self) -> Explanation | None:
        """A working set that two tiers share has neither's roof, and still measures only their rates."""
        if self.new.traits.limit != "caches" or self.pair.same_model:
            return None

        def last_cache(side: Side) -> str | None:
            size_bytes, tiers = last_cache_bytes(side.report.manifest.device), side.report.roofline.caches
            if not (size_bytes and tiers):
                return None
            return f"{binary_size(size_bytes)} at {figures(tiers[-1].bandwidth_gbs)} GB/s"

        new, old = last_cache(self.pair.other), last_cache(self.pair.base)
        sizes = new and old and f"The last cache holds {self._each(new, old)}."
        return "bandwidth", _joined(f"It measures the caches themselves, and {self._result()}.", sizes)

    def _by_link(self) -> Explanation | None:
        """A large all-reduce that follows the rate between two GPUs."""
        old, new = self.pair.base.report.roofline.p2p_gbs, self.pair.other.report.roofline.p2p_gbs
        streams = self.new.traits.work == "all-reduce" and self.new.bytes >= MIN_STREAMING_BYTES
        if not (streams and old and new and _follows(self.speedup, new / old)):
            return None
        rates = self._each(f"{figures(new)} GB/s", f"{figures(old)} GB/s")
        return "bandwidth", f"The link between two GPUs carries {rates}."

    def _by_stack(self) -> Explanation | None:
        """Cards of one model differ too. Between two, only a large difference is put down to the software,
        and never to an edit of the benchmark.
        """
        pair = self.pair
        large = abs(math.log(self.speedup)) > math.log1p(CARD_SPREAD)
        of_model = large and pair.same_model and any(change.is_of_stack(self.new) for change in pair.changes)
        if not (of_model or (self._stack and pair.same_card)):
            return None
        device = "the same device" if pair.same_card else "the same model of device"
        change = f"From {pair.base.label} to {pair.other.label}, on {device}, the software changed"
        return "software stack", f"{change}: {self._stack}."

    def _against_roof(self) -> str | None:
        """Why its roof is no cause."""
        if self.new.timer == "sustained":  # Its `expected` may match all the same.
            return "Such cases set the sustained roof, so that roof is no cause."
        floors = next(self._roofs(launch=False), None)
        if not floors or (self.pair.same_model and self.new.traits.roofs):
            return None
        if (share := max(self._shares(floors))) < MIN_SHARE_OF_ROOF:
            return f"It reaches at most {math.ceil(100 * share)}% of its roof, the {floors[0].roof}."
        part = math.log(floors[0].seconds / floors[1].seconds) / math.log(self.speedup)
        if part < -UNEXPLAINED_SHARE:
            return f"{self._roof(floors)} That points the other way."
        why = "The case hardly follows it." if part > 1 else "That is too little to be the cause."
        return f"{self._roof(floors)} {why}"

    def _no_cause(self) -> Explanation:
        pair, launch_us = self.pair, self.pair.base.report.roofline.graph_launch_us or 0
        brief = not self.old.on_host_clock and launch_us / 1e6 > NOTABLE_LAUNCH_SHARE * self.old.median_s
        other = None
        if self._stack:
            other = (
                f"Both the {'card' if pair.same_model else 'device'} and the software differ ({self._stack})."
            )
        elif pair.same_model and not pair.same_card and not pair.imported:
            other = "It is another card of the same model."
        launches = self._launches() if brief and self.new.traits.limit != "launch" else None
        old_mhz, new_mhz = self.old.sm_clock_mhz, self.new.sm_clock_mhz
        opposed = old_mhz and new_mhz and pair.same_cores and (new_mhz - old_mhz) * self._saved_s < 0
        clocks = _joined(self._clocks(), "That points the other way." if opposed else None)
        ruled_out = self._against_roof(), launches, clocks, self._caps()
        return "unexplained", _joined(self._unknown(), other, *ruled_out)
