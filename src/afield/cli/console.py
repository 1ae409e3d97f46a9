"""Results go to standard output; notes, progress and errors to standard error."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from afield.errors import InputError
from afield.messages import LOGGER
from afield.progress import show_progress

Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no notes and no progress; warnings still show.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _print_aside(text: str) -> None:
    typer.echo(text, sys.stderr)  # by name, as a progress bar puts its own stream there, to print above itself


class _NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print_aside(f"Note: {record.getMessage()}")


@contextmanager
def command_output(quiet: bool, notes: bool = True) -> Iterator[None]:
    """Run a command's work: show its notes, warnings and progress, and turn bad input into exit code 2."""
    printer = _NotePrinter()
    level = LOGGER.level
    LOGGER.addHandler(printer)
    LOGGER.setLevel(logging.INFO if notes and not quiet else logging.WARNING)
    try:
        with warnings.catch_warnings(), show_progress(not quiet):
            warnings.showwarning = lambda message, *_, **__: _print_aside(f"Warning: {message}")
            yield
    except BrokenPipeError:  # as after `| head`, which Typer ends quietly
        raise
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    finally:
        LOGGER.removeHandler(printer)
        LOGGER.setLevel(level)


def print_result(text: str, data: object, as_json: bool) -> None:
    typer.echo(json.dumps(data, indent=2, default=str) if as_json else text)
