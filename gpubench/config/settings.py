"""The settings as a whole: config/config.yaml, with the user's config laid over it."""

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from gpubench.base import paths
from gpubench.base.errors import UserError, did_you_mean
from gpubench.base.textfile import own_yaml, read_yaml
from gpubench.config.base import Count, Files, Names, Positive, Section, Text, Whole, explain
from gpubench.config.capacity import CapacitySettings
from gpubench.config.commands import CommandSettings
from gpubench.config.cost import CostSettings
from gpubench.config.evidence import EvidenceSettings
from gpubench.config.experiments import StackSettings
from gpubench.config.families import BUILTIN
from gpubench.config.noise import NoiseSettings
from gpubench.config.paper import PaperSettings
from gpubench.config.programs import ProgramSettings
from gpubench.config.targets import TargetSettings

PresetName = Literal["smoke", "quick", "standard", "full"]
# By benchmark. A name with nothing after its colon asks for the benchmark as it is.
Overrides = dict[str, Annotated[dict[str, Any], BeforeValidator(lambda keys: {} if keys is None else keys)]]

# Fewer repetitions than this give no usable p95.
MIN_REPETITIONS = 20
# A day. Much more overflows the system's timer.
MAX_TIMEOUT_S = 86_400
# What results/ holds beside runs, and work/ beside their folders.
RESERVED_NAMES = ("paper", "report.html", "comparison.json", "history", "rerun")
_WORK_FILES = ("invocation.json", "report.stamp", "snakemake.log")


def checked_run_name(name: str) -> str:
    """`name`, if it can be a folder under results/ on every system and a Snakemake wildcard."""
    if name.casefold() in (*RESERVED_NAMES, *_WORK_FILES):
        raise ValueError(f"{name!r} cannot name a run: gpubench has a file or folder of that name.")
    if not re.fullmatch(r"\w[\w.+@= -]{0,99}", name) or name[-1] in ". ":
        raise ValueError(
            f"{name!r} cannot name a run: use up to 100 letters, digits, spaces and _ . + @ = -. "
            "`labels` gives a run any text in reports."
        )
    return name


def _checked_device(device: str) -> str:
    if not re.fullmatch(r"auto|all|cpu|mps|(cuda|rocm)(:\d+)?", device.lower()):
        raise ValueError(f"unknown device {device!r}. Use auto, cpu, cuda, cuda:N, rocm, rocm:N, mps or all.")
    return device.lower()


RunName = Annotated[Text, AfterValidator(checked_run_name)]


class Preset(Section):
    passes: Annotated[Count, Field(ge=2, le=100)]
    benchmarks: list[str]
    gpu: Overrides = {}
    cpu: Overrides = {}


class Settings(Section):
    preset: PresetName
    device: Annotated[str, AfterValidator(_checked_device)]
    run: RunName | None
    fresh: bool
    only: Names
    seed: Annotated[Whole, Field(ge=0, lt=2**32)]
    passes: Annotated[Count, Field(ge=2, le=100)] | None
    repetitions: Annotated[Count, Field(ge=MIN_REPETITIONS, le=100_000)]
    timeout_s: Annotated[Positive, Field(le=MAX_TIMEOUT_S)]
    threads: Count | None
    benchmarks: Overrides
    programs: dict[Text, ProgramSettings]
    experiments: Files
    commands: dict[Text, CommandSettings]
    stacks: dict[RunName, StackSettings]
    targets: dict[RunName, TargetSettings] = {}
    runs: Names
    labels: dict[Text, Text]
    datasheets: Files
    claims: Files
    noise: NoiseSettings
    cost: CostSettings
    capacity: CapacitySettings
    evidence: EvidenceSettings
    paper: PaperSettings
    presets: dict[PresetName, Preset]

    def pass_count(self) -> int:
        return self.passes or self.presets[self.preset].passes

    def benchmark_settings(self, name: str, on_cpu: bool) -> Section:
        """A built-in benchmark's settings: the standard preset's, then this preset's, then the user's."""
        standard, preset = self.presets["standard"], self.presets[self.preset]
        layers = [standard.gpu, *((standard.cpu, preset.cpu) if on_cpu else (preset.gpu,)), self.benchmarks]
        values = {key: value for layer in layers for key, value in layer.get(name, {}).items()}
        model = BUILTIN[name].settings
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise explain(error, model, "config", f"benchmarks.{name}.") from None


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`. Mappings merge; anything else replaces; an empty section changes nothing."""
    result = dict(base)
    for key, value in over.items():
        if isinstance(result.get(key), Mapping) and (isinstance(value, Mapping) or value is None):
            result[key] = merged(result[key], value or {})
        else:
            result[key] = value
    return result


def read_config(path: Path) -> dict[str, Any]:
    """The keys of a config file."""
    document = read_yaml(path, "config file")
    if document is not None and not isinstance(document, dict):
        raise UserError(f"The config file {path} must hold `key: value` lines, such as `preset: smoke`.")
    return document or {}


_defaults = cache(own_yaml)


def load_settings(overrides: Mapping[str, Any] | None = None, configfile: Path | None = None) -> Settings:
    """The defaults, then a config file, then `overrides`. Anything wrong raises a UserError that names it."""
    values = deepcopy(_defaults(paths.CONFIG / "config.yaml"))
    for layer in (read_config(configfile) if configfile else {}, overrides or {}):
        values = merged(values, layer)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        raise explain(error, Settings, "config") from None
    named = [*settings.benchmarks]
    for preset in settings.presets.values():
        named += [*preset.benchmarks, *preset.gpu, *preset.cpu]
    for name in named:
        if name not in BUILTIN:
            raise UserError(f"Bad config: unknown benchmark {name!r}.{did_you_mean(name, BUILTIN)}")
    for name in BUILTIN:
        for on_cpu in (False, True):
            settings.benchmark_settings(name, on_cpu)
    return settings
