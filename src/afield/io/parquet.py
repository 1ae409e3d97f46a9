"""Parquet files, and folders of them that hold one table, which `pyarrow.dataset` lays out."""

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
_OPTIONS = {"coerce_int96_timestamp_unit": "us"}  # in nanoseconds, Spark's old timestamps wrap round after 2262
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True, eq=False)
class ParquetPart:
    """One file of a table, or some of its row groups."""

    fragment: Any  # it knows the columns that the names of its folders give, as in hospital=north/
    schema: pa.Schema  # of the whole table

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows, in bounded memory: these columns, or all."""
        from pyarrow import dataset, parquet

        schema = self.schema if names is None else pa.schema(map(self.schema.field, names), self.schema.metadata)
        keys = dataset.get_partition_keys(self.fragment.partition_expression)
        size = max(BATCH_ROWS, BATCH_CELLS // max(1, len(schema)))
        groups = [group.id for group in self.fragment.row_groups]
        # A dataset's own scanner reads ahead without bound.
        with parquet.ParquetFile(self.fragment.open(), pre_buffer=False, buffer_size=2**20, **_OPTIONS) as file:
            for batch in file.iter_batches(size, groups, [name for name in schema.names if name not in keys]):
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns = stored | {name: pa.repeat(keys.get(name), len(batch)) for name in {*schema.names} - {*stored}}
                yield pa.table(columns, schema=schema)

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

    file_format = dataset.ParquetFileFormat(**_OPTIONS)
    if path.is_dir():
        fragments, keys = _folder(path.absolute(), file_format)
    else:
        with open_seekable(path) as file:
            source = pa.py_buffer(file.getvalue()) if isinstance(file, BytesIO) else str(path.absolute())
        fragments = [file_format.make_fragment(source, fs.LocalFileSystem())]
        keys = pa.schema([])
    schemas = [
        pa.schema([field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)], schema.metadata)
        for schema in (fragment.physical_schema for fragment in fragments)
    ]
    for fragment, schema in zip(fragments, schemas, strict=True):
        if differing := set(schema.names) ^ set(schemas[0].names):
            raise InputError(
                f"Only one of {fragments[0].path} and {fragment.path} has the column {listing(sorted(differing))}. "
                "The files in a folder must have the same columns."
            )
    try:
        schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files in {path} disagree on a column's type, or repeat its name. {error}") from error
    return [ParquetPart(fragment, schema) for fragment in fragments]


def _folder(path: Path, file_format: Any) -> tuple[list[Any], pa.Schema]:
    """The Parquet files at any depth, with part.2 before part.10; and the columns that their folders' names give."""
    from pyarrow import dataset

    # Spark and Dask keep their own records under names that start with . or _
    found = [file for file in path.rglob("*") if named_format(file) in PARQUET and file.is_file()]
    files = [str(file) for file in found if not any(re.match(r"\.|_[^=]*$", at) for at in file.relative_to(path).parts)]
    if not files:
        raise InputError(f"{path} is a folder with no .parquet file in it. Name a file, or a folder of Parquet files.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), file))
    stored = dataset.dataset(files[0], format=file_format).schema.names
    types: dict[str, pa.DataType] = {}
    folders = [folder for file in files for folder in Path(file).relative_to(path).parts[:-1] if "=" in folder]
    for name, text in (folder.split("=", 1) for folder in folders):
        # Arrow's own guess would make 7 of 007.
        is_number = re.fullmatch(r"0|-?[1-9]\d{0,14}|__HIVE_DEFAULT_PARTITION__", text)
        types[unquote(name)] = types.get(unquote(name), pa.int64()) if is_number else pa.string()
    keys = pa.schema({name: kind for name, kind in types.items() if name not in stored})
    root = str(path)
    whole = dataset.dataset(
        files, keys, file_format, partitioning=dataset.HivePartitioning(keys), partition_base_dir=root
    )
    return list(whole.get_fragments()), keys
