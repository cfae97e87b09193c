"""The `programs` section of the config: whole PyTorch scripts."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gpubench.base.arithmetic import evaluate
from gpubench.base.errors import did_you_mean
from gpubench.config.axes import MAX_CASES, Point, axes_in, filled, points_of
from gpubench.config.base import Count, Entry, Files, Printable, Text
from gpubench.config.experiments import Variables

# A line, split as a shell would, or a list of its words.
Words = Annotated[
    list[Annotated[str, Field(pattern=r"^[^\x00]*$")]],
    BeforeValidator(lambda given: given if isinstance(given, list) else shlex.split(str(given))),
]
CompileMode = Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]


class Variant(Entry):
    args: Words = []  # follow the program's
    env: Variables = {}
    compile: bool | CompileMode = False  # the outermost modules, for a script that has no flag for it

    @property
    def compile_mode(self) -> str | None:
        return "default" if self.compile is True else self.compile or None


class ProgramSettings(Entry):
    script: Text
    args: Words = []
    axes: dict[str, Any] | list[dict[str, Any]] = {}
    variants: Annotated[dict[Printable, Variant], Field(min_length=1)] = {"step": Variant()}
    baseline: Text | None = None  # by default the first variant
    steps: Annotated[Count, Field(le=100_000)] | None = None  # to time in a pass
    tokens: str | None = None  # in a step: a formula of the axes
    files: Files = []  # beside its code, those whose change asks for a new measurement

    @property
    def points(self) -> list[Point]:
        return points_of(self.axes)

    @property
    def baseline_name(self) -> str:
        return self.baseline or next(iter(self.variants))

    def filled(self, variant: Variant, point: Point) -> tuple[list[str], dict[str, str]]:
        """The arguments and the variables of one case."""
        words = [*self.args, *variant.args]
        return [filled(word, point) for word in words], {
            name: filled(v, point) for name, v in variant.env.items()
        }

    def tokens_at(self, point: Point) -> float:
        return evaluate(self.tokens, point) if self.tokens else 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (name := self.baseline_name) not in self.variants:
            raise ValueError(f"the baseline {name!r} is no variant.{did_you_mean(name, self.variants)}")
        points = self.points
        if not 0 < len(points) * len(self.variants) <= MAX_CASES:
            raise ValueError(f"the axes and variants must make from 1 to {MAX_CASES} cases.")
        texts = [
            text for variant in self.variants.values() for text in (*variant.args, *variant.env.values())
        ]
        used = axes_in(" ".join([*self.args, *texts]))
        for point in points:
            self.tokens_at(point)
            for variant in self.variants.values():
                self.filled(variant, point)
            if unused := [axis for axis in point if axis not in used and point[axis] != points[0].get(axis)]:
                raise ValueError(
                    f"no `args` or `env` has {{{unused[0]}}}, so all its values would run the same."
                )
        return self
