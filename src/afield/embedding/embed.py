"""A folder of photos, or a column of text, as a table that `fit` and `predict` take as it is."""

import os
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.embedding.photos import list_photos, open_photo
from afield.errors import InputError, listing
from afield.io.cells import as_text, matches
from afield.io.frames import is_path
from afield.io.options import Reading
from afield.io.outputs import check_outputs, written_whole
from afield.io.reading import PARQUET, read_table
from afield.io.table import IGNORE_ATTRIBUTE, Table
from afield.messages import note, warn
from afield.numerics.matrices import unit_rows
from afield.progress import track

PHOTO_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Encoder = Callable[[Sequence[Any]], Array]


def embed(
    source: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    text: str | None = None,
    model: str | os.PathLike[str] | None = None,
    flat: bool = False,
    batch_size: int = 32,
    device: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Turn photos or text into features of unit length, with a pretrained model.

    Parameters
    ----------
    source : path or frame
        A folder of photos (`domain/class/photo.jpg`, `class/photo.jpg` or flat) or, with `text`, a table.
    output : path, optional
        A Parquet file to write the table to, besides returning it.
    text : str, optional
        The table's column of text. Its other columns pass through.
    model : str or path, optional
        A name on the Hugging Face hub, or a folder.
    flat : bool, default False
        Read no domain or label from the folders' names.
    batch_size : int, default 32
        How many photos or texts the model takes at once.
    device : str, optional
        A PyTorch device. By default, a GPU if there is one.
    encoding : str, optional
        That of a CSV file, where it is not recognised.

    Returns
    -------
    pandas.DataFrame
        A row for each photo or text, which `afield.fit` and `Model.predict` take as it is.

    Notes
    -----
    The default models are facebook/dinov2-small and sentence-transformers/all-MiniLM-L6-v2. Code that comes with a
    model is never run. A photo's features are the class token, or the mean of the last layer where there is none; a
    text's are the mean over its tokens. Each row has unit length. Columns are named after the model, as in
    dinov2-small_000, so a classifier refuses features from another one. The frame's `attrs` mark file, domain and the
    embedded text as no features.

    A folder that mixes layouts, or is deeper, is refused unless `flat` is given. Photos are turned upright by their
    EXIF data, transparent parts become white, and greyscale of any depth keeps its tones (a 16-bit file is taken to
    have the fewest of 8, 10, 12, 14 or 16 bits that hold its brightest value). A photo that cannot be read is named in
    a warning and skipped, and hidden files are passed over. A table's columns all pass through; a CSV file's cells stay
    text, except in columns of whole numbers. The model reads as many tokens as its settings say (256 for the default,
    512 if it states none), and a note says how many texts reached that.

    Examples
    --------
    This needs PyTorch, and downloads the model the first time.

    >>> import afield
    >>> photos = afield.embed("photos")  # doctest: +SKIP
    >>> model = afield.fit(photos, "label", domain="domain")  # doctest: +SKIP
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise InputError(f"batch_size must be a whole number of at least 1, not {batch_size!r}.")
    if output is not None and Path(output).suffix.lower() not in PARQUET:
        raise InputError(f"Features are written as Parquet. End the name {output} with .parquet.")
    check_outputs([output], [source])
    is_folder = is_path(source) and Path(source).is_dir()
    if is_folder and text is None:
        table = _embed_photos(Path(source), str(model or PHOTO_MODEL), flat, batch_size, device)
    elif text is not None:
        table = _embed_text(source, text, str(model or TEXT_MODEL), batch_size, device, Reading(encoding))
    elif is_path(source) and not Path(source).exists():
        raise InputError(f"There is no folder or file {source}.")
    else:
        raise InputError("Give a folder of photos, or a table and the name of its text column (--text).")
    if output is not None:
        with written_whole(output) as scratch, scratch.open("wb") as file:
            table.to_parquet(file, index=False)
    return table


def _embed_photos(folder: Path, model: str, flat: bool, batch_size: int, device: str | None) -> pd.DataFrame:
    table = list_photos(folder, flat)
    files = table["file"]
    paths = table.pop("path").tolist()
    encode: Encoder = _pretrained().PhotoEncoder(model, device)
    is_readable = np.ones(len(paths), dtype=bool)
    vectors = []
    for batch in _tracked_batches(np.arange(len(paths)), batch_size, "Embedding photos"):
        photos = [open_photo(paths[position]) for position in batch]
        is_readable[batch] = [photo is not None for photo in photos]
        if is_readable[batch].any():
            vectors.append(encode([photo for photo in photos if photo is not None]))
    if not vectors:
        raise InputError(f"None of the photos in {folder} can be read: {listing(files)}. Save them as JPEG or PNG.")
    if not is_readable.all():
        warn(f"Skipped photos that cannot be read: {listing(files[~is_readable], most=len(files))}.")
    # The folders' names are no evidence of the class, and a file's path gives it away.
    return _with_features(table[is_readable], np.concatenate(vectors), _short_name(model), ["file", "domain"])


def _embed_text(
    source: Any, text: str, model: str, batch_size: int, device: str | None, reading: Reading
) -> pd.DataFrame:
    table = read_table(source, names=[text], reading=reading)
    column = table.column(text)
    table.require(table.names)  # Parquet cannot hold two columns of one name
    codes, texts = pd.factorize(as_text(column.cells).to_numpy(zero_copy_only=False))
    encode = _pretrained().TextEncoder(model, device)
    # Texts of like length share a batch, which spares most of the padding.
    order = np.argsort([-len(one) for one in texts], kind="stable")
    vectors = np.concatenate([encode(texts[batch]) for batch in _tracked_batches(order, batch_size, "Embedding text")])
    if encode.texts_cut:
        note(f"The model reads only the first {encode.longest} tokens of a text; {encode.texts_cut:,} reached that.")
    prefix = f"{column.name}_{_short_name(model)}"
    embedded = [*getattr(source, "attrs", {}).get(IGNORE_ATTRIBUTE, []), column.name]
    return _with_features(_passed_through(table), vectors[np.argsort(order)[codes]], prefix, embedded)


def _passed_through(table: Table) -> pd.DataFrame:
    """A CSV file's cells stay text, but for columns of plain whole numbers, so that labels 0 and 1 stay numbers."""
    frame = table.cells.to_pandas()
    for name in table.names if table.untyped else ():
        if matches(table.cells[name], r"|0|-?[1-9]\d{0,14}").all():
            frame[name] = pd.to_numeric(frame[name], errors="coerce").astype("Int64")
    return frame


def _tracked_batches(positions: Array, size: int, description: str) -> Iterator[Array]:
    return track(np.split(positions, range(size, len(positions), size)), description)


def _short_name(model: str) -> str:
    """Features are named after their model, so that a classifier refuses those of another."""
    return Path(model).absolute().name


def _with_features(table: pd.DataFrame, vectors: Array, prefix: str, not_features: list[str]) -> pd.DataFrame:
    names = [f"{prefix}_{position:03}" for position in range(vectors.shape[1])]
    if clashes := [name for name in names if name in table]:
        raise InputError(f"The table already has the columns {listing(clashes, 2)}. Embed the original table instead.")
    features = pd.DataFrame(unit_rows(vectors.astype(np.float32)), columns=names)
    joined = pd.concat([table.reset_index(drop=True), features], axis=1)
    joined.attrs = {IGNORE_ATTRIBUTE: [name for name in not_features if name in table]}
    return joined


def _pretrained() -> Any:
    try:
        return import_module("afield.embedding.pretrained")
    except ModuleNotFoundError as error:
        raise InputError(f"Embedding needs {error.name}. Install it with: pip install 'afield[embed]'") from error
