"""Parquet files, and folders of them that hold one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from afield.errors import InputError, listing
from afield.outputs import PARQUET

BATCH_CELLS = 2**21
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class ParquetPart:
    """One file of a table, or some of its row groups."""

    path: Path
    schema: pa.Schema  # of the whole table
    keys: dict[str, Any]  # the columns that the names of its folders give, as in hospital=north/
    group_rows: dict[int, int]  # how many rows each of its row groups has

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows, in bounded memory: these columns, or all."""
        from pyarrow import parquet

        schema = self.schema if names is None else pa.schema(map(self.schema.field, names), self.schema.metadata)
        stored = [name for name in schema.names if name not in self.keys]
        step = max(1000, BATCH_CELLS // max(1, len(schema)))
        with parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=2**20) as file:
            for batch in file.iter_batches(step, list(self.group_rows), stored):
                if self.keys or batch.schema != schema:
                    yield pa.table([self._cells(batch, field) for field in schema], schema=schema)
                else:
                    yield pa.table(batch)

    def split(self, most_cells: int) -> Iterator["ParquetPart"]:
        """Runs of row groups with at most so many cells. A larger row group stands alone."""
        run: dict[int, int] = {}
        for group, rows in self.group_rows.items():
            if run and (sum(run.values()) + rows) * len(self.schema) > most_cells:
                yield replace(self, group_rows=run)
                run = {}
            run[group] = rows
        if run:
            yield replace(self, group_rows=run)

    def _cells(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name in self.keys:
            return pa.repeat(pa.scalar(self.keys[field.name], field.type), batch.num_rows)
        return batch.column(field.name).cast(field.type)


def input_files(path: Any) -> list[Path]:
    """The file; or a folder's Parquet files, at any depth, with part.2 before part.10."""
    path = Path(path)
    if not path.is_dir():
        return [path]
    found = [file for file in path.rglob("*") if file.suffix.lower() in PARQUET and file.is_file()]
    # Spark and Dask keep their own records under such names.
    found = [file for file in found if not any(re.match(r"\.|_[^=]*$", part) for part in file.relative_to(path).parts)]
    return sorted(found, key=lambda file: [re.sub(r"\d+", lambda run: run[0].zfill(20), part) for part in file.parts])


def parquet_parts(path: Path) -> list[ParquetPart]:
    """A part for each file of a folder, or for the one file."""
    files = input_files(path)
    if not files:
        raise InputError(f"{path} is a folder with no .parquet file in it. Name a file, or a folder of Parquet files.")
    parts = [_file_part(file, keys) for file, keys in zip(files, _folder_keys(path, files), strict=True)]
    if len(parts) == 1:
        return parts
    for part in parts[1:]:
        if differing := set(part.schema.names) ^ set(parts[0].schema.names):
            raise InputError(
                f"Only one of {parts[0].path} and {part.path} has the column {listing(sorted(differing))}. "
                "The files in a folder must have the same columns."
            )
    try:
        schema = pa.unify_schemas([part.schema for part in parts], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files in {path} disagree on a column's type. {error}. Write them alike.") from error
    return [replace(part, schema=schema) for part in parts]


def _file_part(path: Path, keys: dict[str, Any]) -> ParquetPart:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            schema, facts = file.schema_arrow, file.metadata
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    keys = {name: value for name, value in keys.items() if name not in schema.names}
    fields = [field for field in schema if not field.name.startswith("__index_level_")]
    fields += [pa.field(name, pa.scalar(value).type) for name, value in keys.items()]
    group_rows = {group: facts.row_group(group).num_rows for group in range(facts.num_row_groups)}
    return ParquetPart(path, pa.schema(fields, schema.metadata), keys, group_rows)


def _folder_keys(root: Path, files: Sequence[Path]) -> list[dict[str, Any]]:
    """Each file's name=value folders. A name's values are numbers only if all are, so that 007 stays as it is."""
    pairs = [[part.split("=", 1) for part in file.relative_to(root).parts[:-1] if "=" in part] for file in files]
    keys = [{unquote(name): None if text == _NO_VALUE else unquote(text) for name, text in own} for own in pairs]
    worded = {name for own in keys for name, text in own.items() if not re.fullmatch(r"0|-?[1-9]\d{0,14}", text or "0")}
    return [{name: int(text) if text and name not in worded else text for name, text in own.items()} for own in keys]
