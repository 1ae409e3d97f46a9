"""Writing a file whole or not at all."""

import os
import re
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afield.errors import InputError

PARQUET = (".parquet", ".pq")
MODEL = "model"
REPORT = "report"

# How each kind of file begins, in every release: a zip whose first entry is the manifest, and a page with its heading.
_OPENINGS = {
    MODEL: re.compile(rb"PK\x03\x04.{26}model\.json", re.DOTALL),
    REPORT: re.compile(rb'<!DOCTYPE html>.*<p class="kind">afield ', re.DOTALL),
}
_OPENING_BYTES = 2**16
_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_scratches: set[Path] = set()


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which replaces `path` only if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/stdout and pipes cannot be replaced
        yield Path(path)
        return
    final = Path(path).resolve()
    scratch = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    try:
        with _removed_at_the_end(scratch):
            scratch.touch()
            if final.is_file():
                shutil.copymode(final, scratch)
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _removed_at_the_end(scratch: Path) -> Iterator[None]:
    """Even if the process is told to stop, which by default runs no `finally`. A program's own handlers stand."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    unhandled = [number for number in _STOPS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    _scratches.add(scratch)
    for number in unhandled:
        signal.signal(number, _remove_and_stop)
    try:
        yield
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()
        _scratches.discard(scratch)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def _remove_and_stop(number: int, _: object) -> None:
    for scratch in list(_scratches):
        with suppress(OSError):
            scratch.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process outlives its own signals


def check_replaceable(path: str | os.PathLike[str] | None, kind: str) -> None:
    """Refuse to write a `MODEL` or a `REPORT` over a file that holds anything else, whatever its name."""
    if path is None or not Path(path).is_file():
        return
    try:
        with Path(path).open("rb") as file:
            opening = file.read(_OPENING_BYTES)
    except OSError as error:
        raise InputError(f"Cannot check what {path} holds, before replacing it: {error.strerror}.") from error
    if opening and not _OPENINGS[kind].match(opening):
        raise InputError(f"{path} is not an afield {kind}, and would be lost. Choose another name, or delete it first.")


def check_outputs(outputs: Iterable[object], inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output."""
    taken = [(Path(path), "an input") for path in inputs if isinstance(path, str | os.PathLike)]
    for output in (Path(path) for path in outputs if isinstance(path, str | os.PathLike)):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Name a file to write.")
        if not output.resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
        for other, role in taken:
            if output.suffix.lower() in PARQUET and output.exists() and other.resolve() in output.resolve().parents:
                raise InputError(f"{output} is also an input, as part of {other}. Choose another output path.")
            both_exist = output.exists() and other.exists()
            if output.resolve() == other.resolve() or (both_exist and output.samefile(other)):
                raise InputError(f"{output} is also {role}. Choose another output path.")
        taken.append((output, "another output"))
