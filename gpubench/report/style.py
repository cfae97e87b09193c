"""How every figure looks: sizes, fonts, and marks that differ in greyscale as well as in colour."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import seaborn as sns
from matplotlib import font_manager

from gpubench.base.errors import UserError, did_you_mean

PAGE_IN = 7.0
# The smallest text that journals accept.
FONT_PT = 7.0
DPI = 200
# What publishers ask of a bitmap.
PRINT_DPI = 300
FORMATS = ("pdf", "svg", "png")
# These come with matplotlib, so they are the same everywhere. STIX is cut to match Times.
FONTS = {"sans": "DejaVu Sans", "serif": "STIXGeneral", "mono": "DejaVu Sans Mono"}
FONTS |= {"sans-serif": FONTS["sans"], "times": FONTS["serif"], "monospace": FONTS["mono"]}

INK = "#222222"
MUTED = "#6b6b6b"
FAINT = "#b8b8b8"
WRONG = "#c00000"

# The palette for the colour-blind, with the hues that differ most first, and none that is pale on white.
_HUES = sns.color_palette("colorblind").as_hex()
COLOURS = (*(_HUES[index] for index in (0, 3, 2, 4, 1, 9)), INK, _HUES[5])
# More markers than colours, so that the pairs take long to repeat.
MARKERS = ("o", "s", "^", "D", "v", "P", "<", ">", "p", "*", "h", "d", "X")
DASHES: tuple[Any, ...] = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (5, 1, 1, 1, 1, 1)), (0, (9, 2)))
# Dotted lines and white bars are kept for estimates.
DOTTED = (0, (1, 1.4))
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "++++")

# Keywords for a line of matplotlib's: how one series is drawn.
Look = dict[str, Any]


@dataclass(frozen=True)
class Font:
    family: str = FONTS["sans"]
    size_pt: float = FONT_PT


DEFAULT_FONT = Font()

# What a saved file needs, however its figure was made.
FILE_RC: dict[Any, Any] = {
    "pdf.fonttype": 42,  # embedded TrueType, never Type 3
    "ps.fonttype": 42,
    "svg.hashsalt": "gpubench",  # equal data gives equal element ids
}
# Where we depart from seaborn's theme: its "paper" is wider than a journal's column.
_RC: dict[Any, Any] = {
    **FILE_RC,
    "text.parse_math": False,  # a label such as $x$ is text
    "text.hinting": "no_hinting",  # text is as wide in a PNG as in a PDF
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # or every drawing measures all ticks again, to place it
    "axes.labelpad": 2.5,
    "axes.edgecolor": MUTED,
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 0.6),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    **dict.fromkeys(["xtick.major.size", "ytick.major.size", "xtick.major.pad"], 2.5),
    "ytick.major.pad": 2,
    "lines.linewidth": 1.0,
    "lines.scale_dashes": False,  # or a thin dashed line would look dotted, as an estimate does
    "lines.markersize": 3.6,
    "lines.markeredgewidth": 0.7,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.borderpad": 0.1,
    "legend.labelspacing": 0.35,
    "legend.handlelength": 2.2,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "figure.dpi": DPI,
}


def find_font(name: str, size_pt: float = FONT_PT, key: str = "Bad config: paper.font") -> Font:
    """One of `FONTS`, or an installed TrueType family, in any case of letters."""
    entries = font_manager.fontManager.ttflist
    known = {each.name: each.name for each in entries if not each.fname.lower().endswith(".otf")} | FONTS
    if family := {each.casefold(): known[each] for each in known}.get(wanted := name.strip().casefold()):
        return Font(family, size_pt)
    if any(each.name.casefold() == wanted for each in entries):
        cause = f"{name!r} is installed as OpenType (.otf) alone, which matplotlib embeds in a PDF wrongly."
    else:
        near = did_you_mean(name, known) or did_you_mean(wanted.partition(" ")[0], known)
        cause = f"no font {name!r} is installed.{near}"
    raise UserError(f"{key}: {cause} Name a TrueType font, or sans, serif (a Times) or mono.")


def _of_font(font: Font) -> dict[Any, Any]:
    small = ["font.size", "legend.fontsize", "legend.title_fontsize", "xtick.labelsize", "ytick.labelsize"]
    return {
        "font.family": list(dict.fromkeys([font.family, DEFAULT_FONT.family])),  # for glyphs that it lacks
        "mathtext.fontset": "stix" if font.family == FONTS["serif"] else "dejavusans",
        **dict.fromkeys(small, font.size_pt),
        **dict.fromkeys(["axes.labelsize", "figure.labelsize"], font.size_pt + 0.5),
        **dict.fromkeys(["axes.titlesize", "figure.titlesize"], font.size_pt + 1),
    }


def font_pt() -> float:
    """The size of text, inside `styled`."""
    return float(matplotlib.rcParams["font.size"])


def look(index: int, **changes: Any) -> Look:
    """The look of the series at this position."""
    cycles = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {name: cycle[index % len(cycle)] for name, cycle in cycles.items()} | changes


def dots(index: int, **changes: Any) -> Look:
    """The same, with no line between the points."""
    return look(index, linestyle="none", **changes)


def mark(marker: Any, colour: str = INK, **more: Any) -> Look:
    """The look of a sign that is no series."""
    return {"marker": marker, "color": colour, "linestyle": "none", **more}


@contextmanager
def styled(font: Font = DEFAULT_FONT) -> Iterator[None]:
    """Draw and save figures inside this. The user's matplotlibrc does not reach them."""
    theme = ["default", sns.axes_style("ticks"), sns.plotting_context("paper"), _RC, _of_font(font)]
    with matplotlib.style.context(theme), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # drawn as a box
        yield
