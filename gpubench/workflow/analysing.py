"""Running the script of an analysis rule within a process that is already there."""

import ast
import runpy
import sys
from importlib import import_module

from gpubench import paths


def import_for(settings: str, script: str, *runs: str) -> None:
    """Import the modules that a script takes names from, and run nothing of it."""
    for statement in ast.parse(paths.script(script).read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            import_module(statement.module)


def analysis_job(settings: str, script: str, *runs: str) -> None:
    sys.argv[1:] = [settings, *runs]
    runpy.run_path(str(paths.script(script)), run_name="__main__")
