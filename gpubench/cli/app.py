"""`gpubench`: the main job, and a sub-command for each module in `commands`."""

import os
import pkgutil
from importlib import import_module

import typer

from gpubench.base.collector import collect_seldom
from gpubench.base.errors import EXIT_INTERRUPTED, plain_errors
from gpubench.base.output import unbreakable_output
from gpubench.cli import commands, measure
from gpubench.workflow.home_caches import matplotlib_variables


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(measure.command)
    for module in pkgutil.iter_modules(commands.__path__):
        name = module.name.rstrip("_").replace("_", "-")
        own = import_module(f"{commands.__name__}.{module.name}")
        app.command(name, cls=getattr(own, "Command", None))(own.command)
    return app


def main() -> None:
    collect_seldom()
    os.environ.update(matplotlib_variables())
    with unbreakable_output(), plain_errors():
        try:
            build_app()(prog_name="gpubench")
        except SystemExit as ending:
            if ending.code == EXIT_INTERRUPTED:  # Typer turns Ctrl-C into this status, and says nothing.
                raise KeyboardInterrupt from None
            raise
