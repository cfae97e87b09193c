"""Reading text and YAML as people save them."""

import codecs
import re
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import chardet
from ruamel.yaml import YAML
from ruamel.yaml.constructor import BaseConstructor, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.resolver import VersionedResolver
from yaml import SafeLoader

from gpubench.base.errors import UserError
from gpubench.base.numerals import refuse_thousands

# Far above any file that a person writes, and small enough to refuse a wrong file at once.
MAX_YAML_BYTES = 1_000_000
# Aliases let a few lines of YAML expand without bound.
MAX_YAML_NODES = 200_000

_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "cp1252")
# Text too: a terminal's controls and colours in a program's output, and the end-of-file mark of DOS.
_CONTROLS = bytes.maketrans(b"\a\b\f\x1b\x1a", b" " * 5)
# ruamel.yaml's message goes on with both values, which may be long or secret.
_REPEATED = re.compile(r'(?s)found duplicate key "(.*?)" with.*')


def decode(data: bytes) -> str | None:
    """Text with no byte-order mark and with `\\n` line ends. None if the bytes are no text."""
    data = data.removeprefix(codecs.BOM_UTF8)
    found = chardet.detect(data.translate(_CONTROLS), include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    if not found["encoding"]:
        return None
    return re.sub("\r\n?", "\n", data.decode(found["encoding"], "replace")).lstrip("\ufeff").rstrip("\x1a")


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """The text of a user's file. `what` names its kind in messages, such as "claims table"."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UserError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise UserError(f"The {what} {path} is larger than the limit of {max_bytes / 1e6:g} MB.")
    text = decode(data)
    if text is None or "\0" in text:
        raise UserError(f"The {what} {path} is not a text file.")
    return text


class _Resolver(VersionedResolver):
    """Takes plain words as PyYAML does, with which Snakemake reads the same config: `no` is a switch."""

    versioned_resolver = SafeLoader.yaml_implicit_resolvers
    processing_version = (1, 1)


class _Constructor(SafeConstructor):
    def whole_number(self, node: ScalarNode) -> int | str:
        """YAML 1.1 reads 064 as 52 and 1:30 as 90. As text, they are read by what they are given for."""
        return node.value if re.match(r"[-+]?0\d|.*:", node.value) else self.construct_yaml_int(node)

    def flatten_mapping(self, node: MappingNode) -> None:
        for key, _ in node.value:
            if _plain(key).endswith(":") and node.flow_style:  # ruamel.yaml takes {a:} for the key "a:".
                key.value = key.value[:-1]
        super().flatten_mapping(node)
        # Beside a `<<`, it looks for repeated keys only if it is shown them alone.
        own = [(key, key) for key, _ in node.value[len(node.merge or ()) :]]
        BaseConstructor.construct_mapping(self, MappingNode(node.tag, own))


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.whole_number)


def _collections(root: Node) -> list[Node]:
    """The lists and mappings, as often as aliases repeat them."""
    found, count = [root], 0
    for node in found:
        if (count := count + len(node.value)) > MAX_YAML_NODES:
            raise ValueError(f"it expands to more than {MAX_YAML_NODES} values.")
        items = chain(*node.value) if isinstance(node, MappingNode) else node.value
        found += [item for item in items if isinstance(item, MappingNode | SequenceNode)]
    return found


def _plain(node: Node) -> str:
    return str(node.value) if isinstance(node, ScalarNode) and not node.style else "_"


def _check_commas(node: Node) -> None:
    """YAML reads [1,024, 2,048] as four numbers, and {a: 1,024} as two keys."""
    if isinstance(node, SequenceNode) and node.flow_style:
        gaps = ["," if a.end_mark.index + 1 == b.start_mark.index else ", " for a, b in pairwise(node.value)]
        refuse_thousands("".join(map(str.__add__, map(_plain, node.value), [*gaps, ""])))
    elif isinstance(node, MappingNode) and node.flow_style:
        for (_, value), (key, empty) in pairwise(node.value):
            if empty.value == "" and re.search(r"\d,\d", both := f"{_plain(value)[-20:]},{_plain(key)[:20]}"):
                raise ValueError(f"a comma splits {both!r}. Write the number with no comma.")


def _hint(error: MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return " Indent with spaces, not tabs."
    if "double-quoted" in str(error.context):
        return " Put a path with backslashes in 'single quotes'."
    return ""


def read_yaml(path: Path, what: str) -> Any:
    """The document in a user's YAML file."""
    return parse_yaml(read_text(path, what, MAX_YAML_BYTES), f"{what} {path}")


def own_yaml(path: Path) -> Any:
    """The document in one of the package's own files. They are UTF-8, and guessing that takes 70 ms."""
    return parse_yaml(path.read_text("utf-8", "replace"), f"file {path}")


def parse_yaml(text: str, what: str) -> Any:
    """The document in a user's YAML. `what` names where it is from."""
    return yaml_tree(text, what)[0]


def yaml_tree(text: str, what: str) -> tuple[Any, Node | None]:
    """The document, and its nodes, which have their lines and each value as it was typed."""
    # Text copied from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)^[ \xa0-]+|[:,]\xa0+", lambda match: match[0].replace("\xa0", " "), text)
    reader = YAML(typ="safe", pure=True)
    reader.Resolver, reader.Constructor = _Resolver, _Constructor
    reader.composer.warn_double_anchors = False
    try:
        if (root := reader.compose(text)) is None:
            return None, None
        for node in dict.fromkeys(_collections(root)):
            try:
                _check_commas(node)
            except ValueError as error:
                raise UserError(f"The {what}, line {node.start_mark.line + 1}: {error}") from None
        return reader.constructor.construct_document(root), root
    except UserError:
        raise
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _REPEATED.sub(r"'\1' is given twice", str(error.problem))
        raise UserError(f"The {what}{line} is not valid YAML: {problem}.{_hint(error)}") from None
    except Exception as error:  # Bad tags, dates and depth each fail in a way of their own.
        raise UserError(f"The {what} is not valid YAML: {error}") from None
