"""The `commands` section of the config: programs in any language."""

import itertools
import re
import shlex
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpubench.base.arithmetic import evaluate
from gpubench.base.errors import did_you_mean
from gpubench.base.units import parse_unit
from gpubench.config.axes import MAX_CASES, Point, axes_in, filled, points_of
from gpubench.config.base import Count, Dtype, Entry, Names, Printable, Text, Whole
from gpubench.config.formats import Format

# The formula that gives the work of a rate, by the rate's quantity.
FORMULAS = {"flops": "flops", "bytes": "bytes", "items": "tokens"}
VARIABLE = re.compile(r"[A-Za-z_]\w*=")

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
# An option after which an interpreter takes code, as in `bash -lc` and `perl -e`.
_TAKES_CODE = re.compile(r"-[a-z]*[ce]|--(command|eval)")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi|t?c)?sh|python[\d.]*|perl|ruby|node|julia|Rscript")


def _line(given: Any) -> Any:
    """A command line may also be a list of its words."""
    line = shlex.join(map(str, given)) if isinstance(given, list) else given
    if isinstance(line, str):
        if "\0" in line or all(map(VARIABLE.match, shlex.split(line))):
            raise ValueError("names no program.")
        if found := re.search(r"[|&;<>`$\n]", _QUOTED.sub("", line.strip())):
            raise ValueError(
                f"no shell reads this line, so {found[0]!r} would be an argument. Quote it if it is one; "
                "or else put the line in a script, and pass the axes as its arguments."
            )
    return line


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is no regular expression: {error}.") from None
    return text


def _unit(text: str) -> str:
    try:
        if parse_unit(text).quantity == "speedup":
            raise ValueError("is no time and no rate.")
    except ValueError as error:
        raise ValueError(f"{text!r} {error}") from None
    return text


Pattern = Annotated[Text, Field(min_length=1, max_length=1000), AfterValidator(_pattern)]


class Read(Entry):
    """Where the program reports its time."""

    pattern: Pattern | None = None
    format: Format | None = None
    unit: Annotated[str, AfterValidator(_unit)] | None = None
    file: Annotated[Text, Field(min_length=1)] | None = None  # in place of its output
    skip: Annotated[Whole, Field(ge=0)] = 0  # the first values of each process, which warm up

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.pattern) == bool(self.format):
            raise ValueError("give a `pattern` or a `format`. Without `read`, the whole process is timed.")
        if self.pattern and (re.compile(self.pattern).groups != 1 or not self.unit):
            raise ValueError(
                r"a pattern needs a `unit`, and one group around the number, as in 'took (\S+) ms'. "
                "Write other groups as (?:...)."
            )
        if self.format and self.skip:
            raise ValueError("`skip` goes with a pattern.")
        return self


class OutputCheck(Entry):
    """The output must match. With a group, every match must be `equals`, or in size `at_most`."""

    pattern: Pattern
    equals: Text | None = None
    at_most: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_pattern(cls, values: Any) -> Any:
        return {"pattern": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        demands = (self.equals is not None) + (self.at_most is not None)
        if demands > 1 or re.compile(self.pattern).groups != demands:
            raise ValueError("a pattern has no group, or else one and either `equals` or `at_most`.")
        return self


class CommandSettings(Entry):
    implementations: Annotated[
        dict[Printable, Annotated[str, BeforeValidator(_line)]],
        Field(min_length=1),
    ]
    baseline: Text | None = None  # by default the first
    axes: dict[str, Any] | list[dict[str, Any]] = {}
    build: Annotated[str, Field(pattern=r"^[^\x00]*$")] | None = None  # for the shell
    folder: Text = "."  # where it is built and run
    files: Names = []
    read: Read | None = None
    check: OutputCheck | None = None
    flops: str | None = None
    bytes: str | None = None
    tokens: str | None = None
    dtype: Dtype | None = None  # chooses the compute roof
    runs: Annotated[Count, Field(le=1000)] | None = None  # processes in a pass
    kernels: Pattern | None = None  # those of one call, for Nsight Compute

    @property
    def points(self) -> list[Point]:
        return points_of(self.axes)

    @property
    def baseline_name(self) -> str:
        return self.baseline or next(iter(self.implementations))

    def work(self, point: Point) -> dict[str, float]:
        """The `flops`, `bytes` and `items` of one call that it has formulas for."""
        formulas = {quantity: getattr(self, key) for quantity, key in FORMULAS.items()}
        return {quantity: evaluate(formula, point) for quantity, formula in formulas.items() if formula}

    def _check_axes(self, points: list[Point]) -> None:
        if not 0 < len(points) * len(self.implementations) <= MAX_CASES:
            raise ValueError(f"the axes and implementations must make from 1 to {MAX_CASES} cases.")
        used = axes_in(" ".join(self.implementations.values()))
        for axis in dict.fromkeys(axis for point in points for axis in point):
            if axis in axes_in(self.build or ""):
                raise ValueError(
                    f"the build runs once, and takes no {{{axis}}}. Build a program for each value."
                )
            if axis not in used and len({point.get(axis) for point in points}) > 1:
                raise ValueError(f"no implementation has {{{axis}}}, so all its values would run the same.")
        for words in map(shlex.split, self.implementations.values()):
            for word, point in itertools.product(words, points):
                filled(word, point)
            first = next((at for at, w in enumerate(words) if _INTERPRETER.fullmatch(PurePath(w).name)), None)
            options = [] if first is None else words[first + 1 :]
            code = next((b for a, b in itertools.pairwise(options) if _TAKES_CODE.fullmatch(a)), "")
            for axis, point in itertools.product(axes_in(code), points):
                if shlex.quote(str(point[axis])) != str(point[axis]):
                    raise ValueError(
                        f"the value {point[axis]!r} of {{{axis}}} would be read as code. Pass it as an "
                        f"argument, as in: sh -c 'program \"$1\"' sh {{{axis}}}"
                    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (name := self.baseline_name) not in self.implementations:
            raise ValueError(
                f"the baseline {name!r} is no implementation.{did_you_mean(name, self.implementations)}"
            )
        self._check_axes(points := self.points)
        if self.read and self.read.format and self.runs:
            raise ValueError(
                "a tool with a `format` repeats by itself, and runs once a pass. Raise `passes`."
            )
        rate = parse_unit(self.read.unit).quantity if self.read and self.read.unit else "time"
        for work in map(self.work, points):
            if work and rate != "time" and not work.get(rate):
                raise ValueError(f"a rate gives a time only with its own formula: add `{FORMULAS[rate]}`.")
        return self
