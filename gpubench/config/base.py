"""What all settings share."""

import os
import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from gpubench.base.errors import UserError, did_you_mean


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _whole(value: Any) -> Any:
    """Pydantic would take 8.000, which is eight thousand in much of the world, for 8."""
    if isinstance(value, str | float) and re.fullmatch(r"[1-9]\d{0,2}\.0+", str(value).strip()):
        raise ValueError(f"should be a whole number, with no point or thousands separator, not {value}.")
    return _not_a_switch(value)


def _comma_list(value: Any) -> Any:
    """`a,b` on a command line is a list, and so is one name alone."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if isinstance(value, int | float | date):
        return [value]
    return [] if value is None else value


def _as_text(value: Any) -> Any:
    """YAML reads a name such as 2026-01-15 as a date, `no` as a switch, and 2.10 as 2.1."""
    if isinstance(value, bool | float):
        kind = "a switch" if isinstance(value, bool) else f"the number {value}"
        raise ValueError(f"YAML read this as {kind}. Put it in quotes.")
    return value.isoformat() if isinstance(value, date) else value


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(gt=0)]
Positive = Annotated[float, BeforeValidator(_not_a_switch), Field(gt=0, allow_inf_nan=False)]
Counts = Annotated[list[Count], Field(min_length=1, max_length=1000)]
Text = Annotated[str, BeforeValidator(_as_text)]
# The length is no part of the pattern, where it would take 60 ms to compile.
Printable = Annotated[Text, Field(pattern=r"^[^\pC]+$", max_length=100)]
Names = Annotated[list[Text], BeforeValidator(_comma_list)]
Files = Annotated[Names, AfterValidator(lambda names: list(map(os.path.expanduser, names)))]
Dtype = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8"]
# `half` is the precision that models run in on the device: bf16, else fp16, else fp32.
DtypeOrHalf = Dtype | Literal["half"]


class Section(BaseModel):
    """Base of all settings: frozen, and an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, protected_namespaces=()
    )


class Entry(Section):
    """Settings under a user's name. One with nothing after its colon, or such a key, has the defaults."""

    @model_validator(mode="before")
    @classmethod
    def _empty_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if value is not None}
        return {} if values is None else values


def _keys_at(schema: dict[str, Any]) -> set[str]:
    parts = [schema, *schema.get("$defs", {}).values()]
    return {key for part in parts for key in part.get("properties", {})}


def explain(error: ValidationError, model: type[BaseModel], what: str, prefix: str = "") -> UserError:
    """One line for each thing that is wrong, naming its key."""
    lines = []
    for problem in error.errors()[:10]:
        key = prefix + ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            name, keys = str(problem["loc"][-1]), _keys_at(model.model_json_schema())
            hint = " It belongs in another section." if name in keys else did_you_mean(name, keys)
            lines.append(f"{key}: unknown key.{hint}")
        elif problem["type"] == "missing":
            lines.append(f"{key}: is missing.")
        elif problem["type"] == "value_error":
            lines.append(f"{key + ': ' if key else ''}{problem['msg'].removeprefix('Value error, ')}")
        else:
            lines.append(f"{key}: {problem['msg']}, not {str(problem['input'])[:60]!r}.")
    return UserError(f"Bad {what}: " + "\n  ".join(lines))
