"""What makers state of their cards: config/datasheets.yaml, and the user's files of the same form."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from gpubench.analysis.card_names import cards_named, words_of
from gpubench.base import paths
from gpubench.base.errors import UserError, did_you_mean
from gpubench.base.textfile import own_yaml, read_yaml
from gpubench.config.base import Count, Dtype, Names, Positive, Section, explain
from gpubench.store.manifest import NO_SECRET, DeviceFacts

# GB/s of one lane in one direction, by generation: the signalling rate less the line code.
_PCIE_LANE_GBS = {1: 0.25, 2: 0.5, 3: 128 / 130, 4: 256 / 130, 5: 512 / 130, 6: 8.0}


def pcie_rate_gbs(generation: int | None, width: int | None) -> float | None:
    """What a PCIe link carries in one direction, packet headers included."""
    return _PCIE_LANE_GBS[generation] * width if generation in _PCIE_LANE_GBS and width else None


class Card(Section):
    """One card's figures. Rates are dense: none counts on sparsity."""

    name: str
    devices: Annotated[Names, Field(min_length=1)]  # its names, as the driver gives them
    source: Annotated[str, Field(min_length=1), NO_SECRET]
    memory_gib: Positive | None = None
    bandwidth_gbs: Positive | None = None  # the memory's pin rate
    peak_tflops: dict[Dtype, Positive] = {}
    multiplies_fp4: bool = False  # without unpacking it to 16 bits
    clock_mhz: Positive | None = None  # the clock that the peaks assume
    dtype_clock_mhz: dict[Dtype, Positive] = {}  # for the peaks that assume another
    sm_count: Count | None = None
    power_w: Positive | None = None
    pcie_generation: Annotated[Count, Field(le=max(_PCIE_LANE_GBS))] | None = None
    pcie_width: Count = 16
    nvlink_gbs: Positive | None = None  # to other cards, both directions together

    @property
    def memory_bytes(self) -> int | None:
        """What a program can have: the shipped runs' drivers keep 1% of what the datasheet states."""
        return round(self.memory_gib * 2**30 * 0.99) if self.memory_gib else None

    @property
    def pcie_gbs(self) -> float | None:
        """The host link's rate in one direction."""
        return pcie_rate_gbs(self.pcie_generation, self.pcie_width)

    @property
    def nvlink_one_way_gbs(self) -> float | None:
        return self.nvlink_gbs / 2 if self.nvlink_gbs else None

    def peak(self, dtype: str) -> float | None:
        """The stated TFLOP/s."""
        return next((tflops for name, tflops in self.peak_tflops.items() if name == dtype), None)

    def lacks(self, dtypes: Iterable[str]) -> str | None:
        """A sentence, if it states too little to predict products in these dtypes."""
        if not self.bandwidth_gbs:
            return f"The datasheet of the {self.name} states no bandwidth. Measure a run on it."
        missing, stated = sorted(set(dtypes) - set(self.peak_tflops)), ", ".join(self.peak_tflops) or "none"
        return (
            f"The datasheet of the {self.name} has no {' or '.join(missing)} peak (it has {stated})."
            if missing
            else None
        )

    def assumed_clock_mhz(self, dtype: str) -> float | None:
        """The clock at which the card does its stated peak."""
        return next((mhz for name, mhz in self.dtype_clock_mhz.items() if name == dtype), self.clock_mhz)

    def peak_at(self, dtype: str, clock_mhz: float | None) -> float | None:
        """The TFLOP/s that the card can do at this SM clock."""
        peak, assumed_mhz = self.peak(dtype), self.assumed_clock_mhz(dtype)
        return peak * clock_mhz / assumed_mhz if peak and assumed_mhz and clock_mhz else None


def _read_cards(path: Path, own: bool = False) -> list[Card]:
    document = own_yaml(path) if own else read_yaml(path, "datasheet file")
    entries = document.get("cards") if isinstance(document, dict) and len(document) == 1 else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise UserError(
            f"The datasheet file {path} must hold the one key `cards`, and under it each card's name with "
            f"its figures. {paths.CONFIG / 'datasheets.yaml'} is an example."
        )
    cards = []
    for name, entry in entries.items():
        try:
            cards.append(Card.model_validate({"name": name, "devices": [name], **entry}))
        except ValidationError as error:
            raise explain(error, Card, f"datasheet file {path}", f"cards.{name}.") from None
    return cards


@cache
def _builtin_cards() -> list[Card]:
    return _read_cards(paths.CONFIG / "datasheets.yaml", own=True)


def load_cards(files: Sequence[str | Path] = ()) -> list[Card]:
    """The built-in cards and those in `files`. A later card replaces an earlier one of the same name."""
    cards = [*_builtin_cards(), *(card for file in files for card in _read_cards(Path(file).expanduser()))]
    last = {card.name: card for card in cards}
    return [card for card in cards if last[card.name] is card]


def _plain(device_name: str) -> str:
    return " ".join(device_name.casefold().split()).removeprefix("nvidia ")


def is_named(card: Card, device_name: str) -> bool:
    """By its driver, or by the datasheet, as an imported run may be."""
    return _plain(device_name) in map(_plain, [*card.devices, card.name])


def find_card(facts: DeviceFacts, files: Sequence[str | Path] = ()) -> Card | None:
    """The card with exactly this device's name. A slice of a card, or a relative of one, has none."""
    for card in reversed(load_cards(files)):
        whole = not facts.mig and (card.sm_count or facts.sm_count) == (facts.sm_count or card.sm_count)
        if whole and is_named(card, facts.name):
            return card
    return None


def cards_meant(name: str, files: Sequence[str | Path] = ()) -> list[Card]:
    """By its name in the datasheets or the driver, by a short name as in a price, or by some of its words."""
    cards, given = load_cards(files), words_of(name)
    found = [card for card in cards if is_named(card, name)][-1:]
    found = found or cards_named(name, cards) or [c for c in cards if given and given <= words_of(c.name)]
    # A user's sheet for a device stands in place of the built-in one.
    return list({_plain(card.devices[0]): card for card in found}.values())


def named_card(name: str, files: Sequence[str | Path] = ()) -> Card:
    found, names = cards_meant(name, files), [card.name for card in load_cards(files)]
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"{name!r} may be any of {', '.join(repr(card.name) for card in found)}. Name one.")
    raise UserError(
        f"No datasheet is of a card {name!r}.{did_you_mean(name, names)} There are: {', '.join(names)}. "
        "Add one under `datasheets` in a config."
    )


def pin_rate_gbs(facts: DeviceFacts, card: Card | None) -> float | None:
    """The most that the memory bus can carry: from its width and clock, or else from the datasheet."""
    # NVIDIA states a clock with two transfers a cycle for every kind of memory; other makers do not.
    if facts.kind == "cuda" and not facts.mig and facts.memory_bus_bits and facts.max_memory_clock_mhz:
        return 2 * facts.max_memory_clock_mhz * facts.memory_bus_bits / 8 / 1e3
    return card.bandwidth_gbs if card else None
