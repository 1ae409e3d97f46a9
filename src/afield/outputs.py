"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from afield.errors import InputError

PARQUET = (".parquet", ".pq")
_DATA = (*PARQUET, ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".npy", ".npz", ".mat")


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which replaces `path` only if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/stdout and pipes cannot be replaced
        yield Path(path)
        return
    final = Path(path).resolve()
    scratch = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    try:
        scratch.touch()
        if final.is_file():
            shutil.copymode(final, scratch)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def check_not_data(outputs: Iterable[object]) -> None:
    """Refuse to replace a file of rows with a model or a page, as `-o scored.csv` given to the wrong command would."""
    for output in (Path(path) for path in outputs if isinstance(path, str | os.PathLike)):
        if output.suffix.lower() in _DATA and output.is_file():
            raise InputError(f"{output} is a data file, and would be lost. Name a model .afield, and a report .html.")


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
