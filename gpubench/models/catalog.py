"""From what a user calls a model to its config. No weights are fetched, and no repository's code is run."""

import copy
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gpubench.base import paths
from gpubench.base.errors import UserError, did_you_mean
from gpubench.base.privacy import expanded
from gpubench.base.textfile import own_yaml, read_text
from gpubench.models.quantization.formats import method_of
from gpubench.store.manifest import digest_of

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

# Configs that list every quantized module reach a megabyte or two.
MAX_CONFIG_BYTES = 10_000_000
# Eight times the deepest published model. Building a model takes time for each layer.
MAX_LAYERS = 1000
# Keys that point to a repository's own code or to kernels on the Hub, that name the author's folder, or that
# turn the model's outputs into tuples, which its own code then cannot read.
_IGNORED_KEYS = frozenset(
    {"auto_map", "custom_pipelines", "_name_or_path", "name_or_path", "return_dict"}
    | {f"{lead}{what}_implementation" for lead in ("", "_") for what in ("attn", "experts")}
    | {"_attn_implementation_internal", "_experts_implementation_internal"}
)
_LAYER_KEYS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# Where ModelOpt, AutoGPTQ and AutoAWQ state a format that config.json does not.
_SIDECARS = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")
# In this order: beside MLX's `quantization` may stand the format that a checkpoint was converted from.
_QUANTIZATION_KEYS = ("quantization", "quantization_config", "compression_config")
_QUANTIZED_NAME = re.compile(r"fp[48]|int[48]|awq|gptq|w[48]a\d", re.IGNORECASE)


class UnknownArchitecture(UserError):
    """The file describes a model, but none that the installed transformers can build."""


@dataclass(frozen=True)
class ModelSource:
    """A model's config.json, and where its weights are."""

    name: str  # what rows and tables call it; never a path
    kind: Literal["builtin", "hub", "folder", "file"]
    document: Mapping[str, Any]
    location: str | None = None  # the Hub name or the folder; None for a shape alone

    @property
    def digest(self) -> str:
        """Changes with the config, and not with the version of transformers."""
        return digest_of(self.document)

    def config(self) -> "PreTrainedConfig":
        """A new transformers config, which the caller may change."""
        import transformers

        model_type = self.document.get("model_type")
        if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
            raise UnknownArchitecture(
                f"transformers {transformers.__version__} does not know the architecture {model_type!r} of "
                f"{self.name}, and a repository's own code is never run. A later transformers may know it."
            )
        try:
            config = transformers.CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(dict(self.document)))
            text = config.get_text_config(decoder=True)
            if text is not config and "quantization_config" in self.document:  # It may be sized alone.
                text.quantization_config = config.quantization_config
            return config
        except Exception as error:  # Each config class refuses bad values in its own way.
            raise UserError(
                f"The config of {self.name} is not a valid {model_type} config: {one_line(error)}"
            ) from None


def one_line(error: BaseException) -> str:
    """A library's error, short enough for a reason in a table."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:240]


@cache
def builtin_shapes() -> dict[str, Any]:
    """The entries of config/models.yaml, by name."""
    return dict(own_yaml(paths.CONFIG / "models.yaml"))


def resolve(model: str | os.PathLike[str]) -> ModelSource:
    """Find a built-in shape, a folder, a config.json or a Hugging Face name, in that order."""
    text = os.fspath(model).strip()
    if not text:
        raise UserError(f"The model's name is empty. {_choices()}")
    if isinstance(model, str):
        for name, shape in builtin_shapes().items():
            if name.casefold() == text.casefold():
                return ModelSource(name, "builtin", shape["config"])
    path = Path(os.path.abspath(expanded(text)))  # noqa: PTH100 - a link keeps its name
    if path.is_dir():
        if not (path / "config.json").is_file():
            raise UserError(f"The folder {text} holds no config.json, so it is not a transformers model.")
        return ModelSource(_folder_name(path), "folder", _read_config(path / "config.json"), str(path))
    if path.exists():
        name = _folder_name(path.parent) if path.name == "config.json" else path.stem
        return ModelSource(name, "file", _read_config(path))
    if text.lower().endswith(".json") or not _HUB_NAME.fullmatch(text):
        raise UserError(f"There is no file or folder {text}. {_choices()}")
    path = _hub_config(text)
    document = _read_config(path, lambda: _hub_sidecar(text, revision=path.parent.name))
    return ModelSource(text.rpartition("/")[2], "hub", document, text)


def _choices() -> str:
    return (
        "Give a Hugging Face name (owner/name), a model's folder, a config.json, or a built-in shape: "
        f"{', '.join(builtin_shapes())}."
    )


def _folder_name(folder: Path) -> str:
    if folder.parent.name == "snapshots":  # the Hub's cache: models--owner--name/snapshots/<commit>
        return folder.parent.parent.name.rpartition("--")[2]
    return "model" if folder == Path.home() or not folder.name else folder.name


def _hub_config(name: str) -> Path:
    import huggingface_hub
    from huggingface_hub import errors

    cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if isinstance(cached, str):
        return Path(cached)
    try:
        # With no network, a download would try again for half a minute. This asks once.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, "config.json"))
        return Path(huggingface_hub.hf_hub_download(name, "config.json"))
    except errors.GatedRepoError:
        cause = "it is gated on Hugging Face (accept its licence there, and run `hf auth login`)"
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
        cause = "Hugging Face has no config.json under that name that you may read"
    except Exception as error:  # The HTTP client's own errors differ between versions.
        cause = (
            "its config is not in the local cache, and Hugging Face cannot be reached or does not serve it "
            f"({one_line(error)})"
        )
    near = did_you_mean(name.rpartition("/")[2], builtin_shapes())
    raise UserError(f"Cannot find the model {name!r}: {cause}.{near} {_choices()}")


def _hub_sidecar(name: str, revision: str) -> dict[str, Any]:
    """From the commit of the config, which may be an older one in the local cache."""
    import huggingface_hub
    from huggingface_hub import errors

    for file in _SIDECARS:
        found = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
        try:
            if found is None:
                url = huggingface_hub.hf_hub_url(name, file, revision=revision)
                with suppress(errors.RemoteEntryNotFoundError):  # The download caches that there is none.
                    huggingface_hub.get_hf_file_metadata(url)
                found = huggingface_hub.hf_hub_download(name, file, revision=revision)
        except errors.RemoteEntryNotFoundError:
            continue
        except Exception:  # No network. A cached model still works, unless its name says more is missing.
            return {"quant_method": f"{file} not fetched"} if _QUANTIZED_NAME.search(name) else {}
        if isinstance(found, str):
            return _read_sidecar(Path(found))
    return {}


def _local_sidecar(config: Path) -> dict[str, Any]:
    """Beside config.json, or with the same start: `x_hf_quant_config.json` for `x_config.json`."""
    beside = (config.with_name(config.name.removesuffix("config.json") + file) for file in _SIDECARS)
    return next((_read_sidecar(path) for path in beside if path.is_file()), {})


def _read_sidecar(path: Path) -> dict[str, Any]:
    if not isinstance(settings := _read_json(path, "quantization config"), dict):
        raise UserError(f"{path} is no quantization config: it is not a JSON object.")
    return _unwrapped(settings)


def _unwrapped(settings: dict[str, Any]) -> dict[str, Any]:
    """ModelOpt and early compressed-tensors have their settings one level down."""
    inner = settings.get("quantization") or settings.get("quantization_config")
    return {**settings, **inner} if isinstance(inner, dict) else settings


def _quantization(document: dict[str, Any], sidecar: Callable[[], dict[str, Any]]) -> Any:
    """What the checkpoint says of its format, wherever it says so."""
    nested = (part for key, part in document.items() if re.match("text|llm|language|thinker", key))
    parts = [document, *(part for part in nested if isinstance(part, dict))]
    stated = ((key, part[key]) for part in parts for key in _QUANTIZATION_KEYS if part.get(key))
    key, settings = next(stated, (None, {}))
    settings = _unwrapped(settings) if isinstance(settings, dict) else {"quant_method": str(settings)}
    if key == "quantization" and "bits" in settings:
        settings = {"quant_method": "mlx", **settings}
    if not settings or (method_of(settings).startswith("modelopt") and not settings.get("quant_algo")):
        settings = {**settings, **sidecar()}
    if experts := next((part["expert_dtype"] for part in parts if part.get("expert_dtype")), None):
        settings = {"expert_dtype": experts, **settings}
    dtype = str(document.get("dtype") or document.get("torch_dtype"))
    return settings or ({"quant_method": dtype} if re.match("float[48]|u?int", dtype) else None)


def _json_object(pairs: list[tuple[str, Any]]) -> Any:
    if len(pairs) == 1 and pairs[0][0] == "__float__":  # how transformers writes Infinity
        return float(str(pairs[0][1]))
    return {key: value for key, value in pairs if key not in _IGNORED_KEYS}


def _read_json(path: Path, what: str) -> Any:
    text = read_text(path, what, MAX_CONFIG_BYTES)
    try:
        return json.loads(text, object_pairs_hook=_json_object)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is no {what}: it is not valid JSON ({error}).") from None


def _read_config(path: Path, sidecar: Callable[[], dict[str, Any]] | None = None) -> dict[str, Any]:
    """With the checkpoint's format, if it has one, under `quantization_config`."""
    document = _read_json(path, "model config")
    if not isinstance(document, dict) or not {"model_type", "hidden_size"} & document.keys():
        raise UserError(f"{path} is no model config: it has no `model_type`. Give the model's config.json.")
    parts = [document, *(part for part in document.values() if isinstance(part, dict))]
    for key, layers in ((key, part.get(key)) for part in parts for key in _LAYER_KEYS):
        if isinstance(layers, int) and layers > MAX_LAYERS:
            raise UserError(f"{path} has {key} = {layers}; the limit is {MAX_LAYERS} layers.")
    if settings := _quantization(document, sidecar or (lambda: _local_sidecar(path))):
        document["quantization_config"] = settings
    return document
