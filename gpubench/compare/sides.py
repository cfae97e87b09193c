"""A run indexed for comparing, and a pair of them: how they differ, and what their roofs expect."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpubench.analysis.datasheet import find_card
from gpubench.analysis.links import MIN_STREAMING_BYTES
from gpubench.analysis.results import Roofline, Row, RunReport
from gpubench.base.numbers import duration
from gpubench.compare.manifests import Change, changes_between
from gpubench.compare.meeting import Match, matches
from gpubench.compare.roofs import Floor, floor_of, shared_roofs, stated_roofs
from gpubench.prediction.curves import MAX_SWING, MAX_SWING_WITHOUT_GRAPHS, host_swing
from gpubench.store.manifest import UNKNOWN, DeviceFacts

# Below this share of its roof, a row's time is set by something else, unless it follows the roof exactly.
MIN_SHARE_OF_ROOF = 0.15
# Where the device works for less than this share of the time that a caller waits, the host sets the pace.
HOST_BOUND_BELOW = 0.8

_HOST_LIMITS = {
    "host link": "a transfer is limited by the link and the host's memory",
    "allocator": "allocation is the host's work",
    "launch": "an eager launch is the host's work",
}

MEASURED = "the measured roofs"

FloorOf = Callable[[Row, Roofline], Floor | None]


@dataclass(frozen=True)
class Side:
    """A run, indexed for comparing."""

    report: RunReport
    label: str

    @cached_property
    def rows(self) -> dict[tuple[str, str], Row]:
        return {row.key: row for row in self.report.rows}

    @cached_property
    def unsteady_host(self) -> str | None:
        """What shows that the host changed its speed during the run, by the rule that `predict` follows."""
        manifest = self.report.manifest
        on_gpu = manifest.device.kind != "cpu"
        swing = 1.0 if manifest.imported else host_swing(self.report.rows, graphs=on_gpu)
        if swing <= (MAX_SWING if on_gpu else MAX_SWING_WITHOUT_GRAPHS):
            return None
        return f"host of {self.label} was unsteady (its speed varied {swing:.1f}-fold)"

    def source(self, roof: str) -> Row | None:
        """The row that set a roof, such as `peak_tflops.bf16`."""
        return self.rows.get(self.report.roofline.sources.get(roof, "").partition(":")[::2])

    def twin(self, row: Row) -> Row | None:
        """The row that times the same work as `row` on the device's own clock."""
        if not row.traits.twin or row.timer != "wall":
            return None
        params = {**row.params, **row.traits.twin}
        rows = (other for other in self.report.rows if other.benchmark == row.benchmark)
        return next((other for other in rows if other.params == params and other.correct is not False), None)

    def unsteady(self, row: Row) -> str | None:
        """What shows that a device-timed row's median understates the device."""
        if "slowed" not in row.flags or row.statistic != "median":
            return None
        return f"the median on {self.label} may be too slow, as its fastest pass is {row.lag:.0%} faster"

    def follows_unsteady_host(self, row: Row) -> bool:
        """The row then says little of a GPU. A CPU is its own host."""
        on_gpu = self.report.manifest.device.kind != "cpu"
        return bool(on_gpu and self.host_evidence(row) and self.unsteady_host)

    def host_evidence(self, row: Row) -> str | None:
        """What shows that the host, and not the GPU, sets this row's time."""
        if not row.on_host_clock:
            return None
        if row.traits.limit in _HOST_LIMITS:
            return _HOST_LIMITS[row.traits.limit]
        if row.is_host_call:
            return "it times the host's cost of one tiny operator"
        if self.report.manifest.device.kind == "cpu":
            return None
        waited = f"of the {duration(row.median_s)} that a caller waits on {self.label}"
        if twin := self.twin(row):
            idle = twin.median_s < HOST_BOUND_BELOW * row.median_s
            return f"the GPU needs only {duration(twin.median_s)} {waited}" if idle else None
        floor = None if row.rate_only else floor_of(row, self.report.roofline)
        if floor and floor.limit == "launch":
            return f"the roofs allow less than one launch {waited}"
        if floor and floor.seconds < MIN_SHARE_OF_ROOF * row.median_s:
            return f"the roofs account for only {duration(floor.seconds)} {waited}"
        return None


@dataclass(frozen=True)
class Pair:
    """A run and its baseline."""

    base: Side
    other: Side
    datasheets: Sequence[str] = ()  # the user's files

    @cached_property
    def matches(self) -> list[Match]:
        return matches(self.base.report, self.other.report)

    @cached_property
    def imported(self) -> bool:
        return any(side.report.manifest.imported for side in (self.base, self.other))

    @cached_property
    def changes(self) -> list[Change]:
        return changes_between(self.base.report.manifest, self.other.report.manifest)

    @cached_property
    def edited(self) -> set[str]:
        """The benchmarks whose code differs."""
        return {change.edited_benchmark for change in self.changes if change.edited_benchmark}

    @cached_property
    def same_model(self) -> bool:
        named = all(side.report.manifest.device.name != UNKNOWN for side in (self.base, self.other))
        return named and not any(change.kind == "device" for change in self.changes)

    @property
    def is_reproduction(self) -> bool:
        """Of a published result, on its own model of card."""
        return self.imported and self.same_model

    @cached_property
    def same_card(self) -> bool:
        another = self.imported or any(change.field == "device.uuid_hash" for change in self.changes)
        return self.same_model and not another

    @cached_property
    def same_cores(self) -> bool:
        cores = ("device.sm_count", "device.compute_capability", "device.kind")
        return not any(change.field in cores for change in self.changes)

    def stated(self, side: Side) -> Roofline | None:
        """The roofs of its datasheet. A MIG slice of all seven parts has the whole card's memory."""
        device = side.report.manifest.device
        name, whole, _ = device.name.partition(" MIG 7g.")
        facts = DeviceFacts(kind=device.kind, name=name) if whole else device
        card = find_card(facts, self.datasheets)
        if not card:
            return None
        return Roofline(bandwidth_gbs=card.bandwidth_gbs) if whole else stated_roofs(card)

    @cached_property
    def _best_roofs(self) -> tuple[str | None, Roofline, Roofline]:
        """Like against like where that can be had: no card reaches its own datasheet."""
        sides = self.base, self.other
        measured, stated = [side.report.roofline for side in sides], list(map(self.stated, sides))
        options = [(MEASURED, measured)]
        if not self.same_model:
            mixed = [sheet or roofs for sheet, roofs in zip(stated, measured, strict=True)]
            options.append(("the datasheets" if all(stated) else "a datasheet and a measured roof", mixed))
        shared = [(basis, shared_roofs(old, new), shared_roofs(new, old)) for basis, (old, new) in options]
        known = (each for each in shared if each[1].bandwidth_gbs or each[1].peak_tflops)
        return next(known, (None, *shared[0][1:]))

    @property
    def basis(self) -> str | None:
        """What the expected speed-ups rest on."""
        return self._best_roofs[0]

    @property
    def roofs(self) -> tuple[Roofline, Roofline]:
        return self._best_roofs[1:]

    def floors(self, old: Row, new: Row, floor: FloorOf = floor_of) -> tuple[Floor, Floor] | None:
        """The floors of the baseline's work on both runs, so that rows sized to the device compare too."""
        then, now = self.roofs
        first = floor(old, then)
        if not first or not floor(new, now):
            return None
        second = floor(old.model_copy(update={"median_s": math.inf}), now)
        return (first, second) if second else None

    def expected(self, old: Row, new: Row) -> float | None:
        """The speed-up if the row kept its share of the roof."""
        if self.is_reproduction:
            return 1.0
        floors = self.floors(old, new)
        return floors[0].seconds / floors[1].seconds if floors else self._by_nvlink(old, new)

    def _by_nvlink(self, old: Row, new: Row) -> float | None:
        """For a large collective beside an imported one. Only a rate that PCIe cannot carry shows NVLink."""
        if not (self.imported and any("bus_gbs" in row.details for row in (old, new))):
            return None
        links = []
        for side, row in ((self.base, old), (self.other, new)):
            card = find_card(side.report.manifest.device, self.datasheets)
            streams = row.bytes >= MIN_STREAMING_BYTES and card and row.gbs > (card.pcie_gbs or math.inf)
            links.append(card.nvlink_gbs if card and streams else None)
        return links[1] / links[0] if links[0] and links[1] else None

    def share_of_roof(self, old: Row, new: Row) -> float:
        """The higher of the two rows'. A link that is known to be the limit counts as full."""
        if self._by_nvlink(old, new):
            return 1.0
        floors = ((floor_of(row, roofs), row) for row, roofs in zip((old, new), self.roofs, strict=True))
        return max((floor.seconds / row.median_s for floor, row in floors if floor), default=0.0)
