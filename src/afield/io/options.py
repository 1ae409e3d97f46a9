"""What a user may say about how their files are written."""

import codecs
from dataclasses import dataclass

from afield.errors import InputError


@dataclass(frozen=True)
class Reading:
    """How to read files. Whatever is None is worked out from each file, or asked for where the file is ambiguous."""

    encoding: str | None = None  # such as "cp1250"; UTF-8, UTF-16 and cp1252 are recognised
    separator: str | None = None  # comma, semicolon, tab and | are recognised
    decimal: str | None = None  # "." or ","
    day_first: bool | None = None  # is 01/02/2024 the first of February?
    header: bool = True  # without one, the columns are named 1, 2, 3...
    sheet: str | None = None  # of a workbook

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one ASCII character, such as ';', not {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}. Try utf-8, cp1252 or shift_jis.") from None
