"""Arguments and printing. Commands import the library only when they run."""

import pkgutil
from importlib import import_module
from typing import Annotated

import typer

import afield
from afield.cli import commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"afield.cli.commands.{module.name}").run)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"afield {afield.__version__}")
        raise typer.Exit


@app.callback()
def _afield(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Classifiers for a population you have no labels for."""


def main() -> None:
    app()
