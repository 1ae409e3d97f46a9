"""What a user may say about how their files are written."""

import codecs
from dataclasses import dataclass

from afield.errors import InputError


@dataclass(frozen=True)
class Reading:
    """How to read files. Whatever is None is worked out from each file, or asked for where the file is ambiguous.

    Parameters
    ----------
    encoding : str, optional
        Such as "cp1250". UTF-8, UTF-16 and cp1252 are recognised.
    separator : str, optional
        One ASCII character. The comma, semicolon, tab and bar are recognised.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    header : bool, default True
        Without one, the columns are named 1, 2, 3 and so on.
    sheet : str, optional
        The name of a workbook's sheet.

    Notes
    -----
    An option applies to every table of the call.

    - The encoding is UTF-8, UTF-16 with a byte-order mark, or else cp1252, with a note.
    - The separator is the comma, semicolon, tab or bar that gives the named columns, then even rows, then cells that
      hold no other.
    - The header is the row that holds the named columns, below any titles, among the first 100 rows or about 1,000
      cells.
    - The decimal mark comes from the column's values, then from the file's. Where nothing shows what 1,234 or 1.234
      means, the point is the mark in comma-separated files, workbooks and frames, and other files are refused.
    - The order of day and month comes from the column's values, then is as in the source.
    - The sheet is the first visible one that has the named columns. Outside .ods, a cell merged down a column fills its
      rows. A workbook with a password is refused.

    Spaces round values and their quotes are dropped, as are columns with neither a name nor a value. Empty rows,
    remarks, and a closing total, footnote or "---" with the notes below it are skipped with a note. A row with too few
    or too many cells is refused, as is a quote that is never closed; a quoted cell of over 4 million characters may be.
    A frame's index is read only where its name is a column that is asked for.

    In SPSS, Stata and SAS files, values declared missing are blank. A column holds its value labels if most of its
    distinct values have one; the kind "number" uses the codes. SAS's labels come from a .sas7bcat file of the same
    name. The matrix of an .npz or .mat file is its only one, or the one named X, features, fts, feas, fea or data.

    A workbook holds 35% as 0.35, and a CSV file as "35%". Rows are read on the source's scale: "35%" is 35, or 0.35
    where nine in ten of the source's numbers are below 2. Where the source has % signs, each bare number is judged
    against the source's range: with whole per cents up to 100, 0.35 is 35% and 2 is 2%. One that fits both ways, as 1
    does there, is refused until the column is written with % signs.

    Examples
    --------
    >>> import afield
    >>> from pathlib import Path
    >>> _ = Path("totals.csv").write_text("ward:ill:well\\nNorth:3:7\\n")
    >>> afield.read_totals("totals.csv", reading=afield.Reading(separator=":")).classes
    ('ill', 'well')
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header: bool = True
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one ASCII character, such as ';', not {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}. Try utf-8, cp1252 or shift_jis.") from None
