"""Parquet files, and folders of them that hold one table, through `pyarrow.dataset`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from afield.errors import InputError, listing
from afield.io.files import PARQUET, named_format, open_seekable
from afield.io.table import BATCH_ROWS

BATCH_CELLS = 2**21
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True, eq=False)
class ParquetPart:
    """One file of a table, or some of its row groups."""

    fragment: Any  # it knows the columns that the names of its folders give, as in hospital=north/
    schema: pa.Schema  # of the whole table

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows, in bounded memory: these columns, or all."""
        size = max(BATCH_ROWS, BATCH_CELLS // max(1, len(self.schema if names is None else names)))
        for run in self.split(BATCH_CELLS):  # or Arrow would read the whole file ahead
            for batch in run.fragment.to_batches(self.schema, names, batch_size=size, batch_readahead=0):
                yield pa.table(batch)

    def split(self, most_cells: int) -> Iterator["ParquetPart"]:
        """Runs of row groups with about so many cells. A larger row group stands alone."""
        runs: dict[int, list[int]] = {}
        rows = 0
        for group in self.fragment.row_groups:
            runs.setdefault(rows * len(self.schema) // most_cells, []).append(group.id)
            rows += group.num_rows
        return (replace(self, fragment=self.fragment.subset(row_group_ids=run)) for run in runs.values())


def parquet_parts(path: Path) -> list[ParquetPart]:
    """A part for each file of a folder, or for the one file."""
    from pyarrow import dataset, fs

    # In nanoseconds, Spark's old timestamps would wrap round after the year 2262.
    form = dataset.ParquetFileFormat(coerce_int96_timestamp_unit="us", pre_buffer=False, use_buffered_stream=True)
    if path.is_dir():
        fragments, keys = _folder(path.absolute(), form)
    else:
        with open_seekable(path) as file:
            source = pa.py_buffer(file.getvalue()) if isinstance(file, BytesIO) else str(path.absolute())
        fragments = [form.make_fragment(source, fs.LocalFileSystem())]
        keys = pa.schema([])
    schemas = [_own_schema(fragment) for fragment in fragments]
    for fragment, schema in zip(fragments, schemas, strict=True):
        if differing := set(schema.names) ^ set(schemas[0].names):
            raise InputError(
                f"Only one of {fragments[0].path} and {fragment.path} has the column {listing(sorted(differing))}. "
                "The files in a folder must have the same columns."
            )
    try:
        schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files in {path} disagree on a column's type. {error}. Write them alike.") from error
    return [ParquetPart(fragment, schema) for fragment in fragments]


def _own_schema(fragment: Any) -> pa.Schema:
    schema = fragment.physical_schema
    return pa.schema([field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)], schema.metadata)


def _folder(path: Path, form: Any) -> tuple[list[Any], pa.Schema]:
    """The Parquet files at any depth, with part.2 before part.10; and the columns that their folders' names give."""
    from pyarrow import dataset

    # Spark and Dask keep their own records under names that start with . or _
    found = [file for file in path.rglob("*") if named_format(file) in PARQUET and file.is_file()]
    files = [str(file) for file in found if not any(re.match(r"\.|_[^=]*$", at) for at in file.relative_to(path).parts)]
    if not files:
        raise InputError(f"{path} is a folder with no .parquet file in it. Name a file, or a folder of Parquet files.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), file))
    stored = dataset.dataset(files[0], format=form).schema.names
    types: dict[str, pa.DataType] = {}
    folders = [folder for file in files for folder in Path(file).relative_to(path).parts[:-1] if "=" in folder]
    for name, text in (folder.split("=", 1) for folder in folders):
        # Arrow's own guess would make 7 of 007.
        is_number = re.fullmatch(r"0|-?[1-9]\d{0,14}|__HIVE_DEFAULT_PARTITION__", text)
        types[unquote(name)] = types.get(unquote(name), pa.int64()) if is_number else pa.string()
    keys = pa.schema({name: kind for name, kind in types.items() if name not in stored})
    root = str(path)
    whole = dataset.dataset(files, keys, form, partitioning=dataset.HivePartitioning(keys), partition_base_dir=root)
    return list(whole.get_fragments()), keys
