"""Which method today's code measures by. A method keeps its name when its code is only rearranged.

methods.json gives each benchmark's method, and the fingerprint of the code that was declared to follow it.
Any other code is a method of its own. To declare the code of all changed benchmarks, or of the named ones:

    python -m gpubench.benchmarks.methods same|new [BENCHMARK ...]
"""

import argparse
import json
from pathlib import Path

from gpubench.base import paths
from gpubench.benchmarks.fingerprint import Package
from gpubench.config.families import BUILTIN, module_of

# Raise it when a change to the harness or the timers moves the numbers, so that they are measured anew.
METHOD_VERSION = 4
# For each origin of a user's own benchmarks, its entry and the code that sets up, checks and counts them.
OWN = {
    "experiments": "gpubench.experiments.loading.cases",
    "programs": "gpubench.experiments.programs.declaration.Script",
    "commands": "gpubench.experiments.commands.declaration.Command",
}

_FILE = Path(__file__).with_suffix(".json")
_PACKAGE = Package(paths.PACKAGE)


def _declared() -> dict[str, dict[str, str]]:
    return json.loads(_FILE.read_bytes())


def _fingerprint(name: str) -> str:
    return _PACKAGE.fingerprint(OWN.get(name) or f"{module_of(name)}.cases")


def method_of(name: str) -> str:
    entry, code = _declared().get(name, {}), _fingerprint(name)
    return entry["method"] if entry.get("code") == code else code


def undeclared() -> list[str]:
    entries = _declared()
    return [name for name in (*BUILTIN, *OWN) if entries.get(name, {}).get("code") != _fingerprint(name)]


def declare(names: list[str], same: bool) -> None:
    entries = _declared()
    for name in names:
        code = _fingerprint(name)
        entries[name] = {
            "method": entries[name]["method"] if same and name in entries else code,
            "code": code,
        }
    lines = (f'  "{name}": {json.dumps(entry)}' for name, entry in entries.items())
    _FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Declare whether changed code measures as it did.")
    parser.add_argument("method", choices=["same", "new"])
    parser.add_argument("benchmarks", nargs="*", help="by default, all whose code has changed")
    given, changed = parser.parse_args(), undeclared()
    if unknown := set(given.benchmarks) - {*BUILTIN, *OWN}:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    declare(given.benchmarks or changed, same=given.method == "same")
    print(f"{given.method} method: {', '.join(given.benchmarks or changed) or 'no code has changed'}")
