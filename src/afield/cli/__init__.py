"""Arguments and printing. Commands import the library only when they run."""

from typing import Annotated

import typer

import afield
from afield.cli.commands import compare, demo, embed, estimate, evaluate, fit, group, inspect, papers, predict, release

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for command in (demo, fit, predict, estimate, evaluate, inspect, compare, group, release, embed, papers):
    app.command(command.__name__.rpartition(".")[2])(command.run)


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
