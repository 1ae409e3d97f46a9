"""Opening a file, whatever compresses it, and telling its format."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from afield.errors import InputError, listing
from afield.io.outputs import PARQUET

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt")
SVMLIGHT = (".svm", ".svmlight", ".libsvm")
MATRICES = (".npy", ".npz", ".mat", *SVMLIGHT)
BINARY = (*PARQUET, *WORKBOOKS, *STATISTICAL, *MATRICES)
COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".snappy", ".zip")
UNREAD = (".json", ".jsonl", ".pkl", ".pickle", ".h5", ".feather", ".rds", ".afield", ".tar", ".tgz", ".7z", ".rar")

# The first bytes tell, as an ending may not: rows.parquet.gzip is an ordinary Parquet file.
_CODECS = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9][1\x17])|(?P<xz>\xfd7zXZ)|(?P<zstd>\x28\xb5\x2f\xfd)")
_SVMLIGHT_LINE = re.compile(rb"(?:#.*\n)*[+-]?[\d.]+(?: +(?:qid|\d+):[\d.eE+-]+)+ *(?:#.*)?\r?\n")


@contextmanager
def opening(path: Path, may_be_folder: bool = False) -> Iterator[None]:
    """Refuse a path that cannot be read, before the block or within it."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if not (path.is_file() or (may_be_folder and path.is_dir())):
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}. Name a file.")
    try:
        yield
    except (OSError, EOFError, UnicodeError, pa.ArrowException, zipfile.error, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def open_bytes(path: Path) -> Any:
    """The file's contents, unpacked as they are read."""
    if path.suffix.lower() == ".zip":
        return _zipped_file(path)
    with path.open("rb") as file:
        codec = _CODECS.match(file.read(8))
    if codec is None:
        return path.open("rb")
    return lzma.open(path) if codec["xz"] else pa.input_stream(str(path), compression=codec.lastgroup)


def open_seekable(path: Path) -> Any:
    """For the formats whose readers jump about. A compressed file is unpacked into memory."""
    file = open_bytes(path)
    if isinstance(file, io.BufferedReader):
        return file
    with file:
        return io.BytesIO(file.read())


def named_format(name: Path) -> str:
    """The ending, less any that says how the file is compressed."""
    return (name.with_suffix("") if name.suffix.lower() in COMPRESSED else name).suffix.lower()


def file_format(path: Path) -> str:
    """The ending of what the file holds. svmlight has no usual ending, so its first line tells."""
    with open_bytes(path) as file:
        suffix = named_format(Path(file.name) if isinstance(file, zipfile.ZipExtFile) else path)
        if suffix in UNREAD:
            raise InputError(f"Cannot read rows from a {suffix} file such as {path}. Save it as CSV, Parquet or xlsx.")
        return ".svm" if suffix not in (*BINARY, ".csv", ".tsv") and _SVMLIGHT_LINE.match(file.read(2**20)) else suffix


def _zipped_file(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            # Folders, hidden files and those that macOS adds do not count.
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^./]|^__MACOSX", name)]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files, not one. Unpack it. {listing(names)}".strip())
            return archive.open(names[0])
    except RuntimeError as error:  # a password, or a rare method of compression
        raise InputError(f"Cannot read {path}: {error}. Unpack it first.") from error
