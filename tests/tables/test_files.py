"""Each format reads back what another library wrote, and damaged bytes give a table or an InputError."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile
from datetime import date, datetime, timedelta
from xml.sax.saxutils import escape

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from openpyxl.chart import BarChart
from pyarrow import parquet

import afield
from afield.encoding.features import ColumnOptions, fit_encoding
from afield.io import delimited
from afield.io.dates import read_dates
from afield.io.grid import holding
from afield.io.numbers import read_numbers
from afield.io.options import Reading
from afield.io.reading import read_rows, read_table
from afield.messages import gather_messages


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def rows_of(frame):
    return [list(frame), *frame.to_numpy(object).tolist()]


def as_ods(frame):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows_of(frame))
    content = f'<office:document-content><table:table table:name="S">{rows}</table:table></office:document-content>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def as_xlsb(frame):
    def record(kind, data=b""):
        head = bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])
        return head + bytes([len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    rows = rows_of(frame)
    sheet = record(0x81) + record(0x94, struct.pack("<4I", 0, len(rows) - 1, 0, frame.shape[1] - 1)) + record(0x91)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        for place, value in enumerate(row):
            where = struct.pack("<II", place, 0)
            sheet += (
                record(6, where + text(value))
                if isinstance(value, str)
                else record(5, where + struct.pack("<d", value))
            )
    book = record(0x9C, bytes(8) + text("r") + text("S")) + record(0x90) + record(0x84)
    links = '<Relationships><Relationship Id="r" Target="worksheets/s.bin"/></Relationships>'
    sheet += record(0x92) + record(0x82)
    return zipped({"xl/workbook.bin": book, "xl/_rels/workbook.bin.rels": links, "xl/worksheets/s.bin": sheet})


def as_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for number, row in enumerate(rows_of(frame)):
        for place, value in enumerate(row):
            sheet.write(number, place, value)
    book.save(path)


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


def as_xlsx(frame):
    buffer = io.BytesIO()
    frame.to_excel(buffer, index=False)
    return buffer.getvalue()


# Each returns the file's bytes, or writes the file.
WRITERS = {
    "csv": lambda frame, _: as_csv(frame),
    "txt": lambda frame, _: as_csv(frame, sep="|", quoting=1, lineterminator="\r\n"),
    "tsv": lambda frame, _: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "csv.gz": lambda frame, _: gzip.compress(as_csv(frame, sep=";", decimal=","), mtime=0),
    "csv.bz2": lambda frame, _: bz2.compress(as_csv(frame)),
    "csv.xz": lambda frame, _: lzma.compress(as_csv(frame)),
    "csv.zst": lambda frame, _: pa.compress(as_csv(frame), "zstd", asbytes=True),
    "zip": lambda frame, _: zipped({"a/": "", "a/rows.csv": as_csv(frame), "__MACOSX/a/._rows.csv": "?"}),
    "book.zip": lambda frame, _: zipped({"rows.xlsx": as_xlsx(frame)}),
    "parquet": lambda frame, _: frame.to_parquet(),
    "parquet.gzip": lambda frame, _: frame.to_parquet(compression="gzip"),
    "parquet.gz": lambda frame, _: gzip.compress(frame.to_parquet(), mtime=0),
    "xlsx": lambda frame, _: as_xlsx(frame),
    "xlsm": lambda frame, _: as_xlsx(frame),
    "xlsb": lambda frame, _: as_xlsb(frame),
    "xls": as_xls,
    "ods": lambda frame, _: as_ods(frame),
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "por": pyreadstat.write_por,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
}


def random_table(rng, letters):
    rows = rng.integers(1, 12)
    words = ["w" + "".join(rng.choice(list(letters), rng.integers(0, 6))) + "z" for _ in range(rows)]
    frame = pd.DataFrame(
        {"WORD": words, "WHOLE": rng.integers(-999, 999, rows), "REAL": rng.normal(size=rows).round(4)}
    )
    return frame[rng.permutation(frame.columns)]


def written(folder, ending, frame):
    path = folder / f"rows.{ending}"
    if (content := WRITERS[ending](frame, path)) is not None:
        path.write_bytes(content)
    return path


def saved(folder, content, name="rows.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def features(source, rows, **options):
    return fit_encoding([read_table(source)], options=ColumnOptions(**options)).transform(read_table(rows))


def workbook(path, values, shown_as="General"):
    book = openpyxl.Workbook()
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    sheet = book["Sheet"]
    sheet.append(["x"])
    for value in values:
        sheet.append([value])
        sheet.cell(sheet.max_row, 1).number_format = shown_as
    book.save(path)
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_a_random_table_reads_back_equal(ending, tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(6):
        frame = random_table(rng, "a1.,;'\" " + ("" if ending == "por" else "|#\t\né漢"))
        table = read_table(written(tmp_path, ending, frame), names=["WORD"])
        assert table.names == list(frame)
        assert table.column("WORD").cells.to_pylist() == frame["WORD"].tolist()
        for name in ("WHOLE", "REAL"):
            np.testing.assert_allclose(read_numbers(table.column(name)), frame[name], rtol=1e-12)


@pytest.mark.parametrize(
    "ending", ["csv", "txt", "tsv", "csv.gz", "csv.bz2", "csv.xz", "csv.zst", "zip", "parquet", "xlsx", "ods"]
)
def test_mangled_bytes_are_read_or_refused(ending, tmp_path):
    rng = np.random.default_rng(1)
    path = written(tmp_path, ending, random_table(rng, 'a1,;" \né'))
    whole = path.read_bytes()
    for _ in range(25):
        start = rng.integers(len(whole))
        noise = bytes(rng.choice(list(b'",;\t\r\n\0\xff a1'), rng.integers(4)).tolist())
        path.write_bytes(whole[:start] + noise + whole[start + rng.choice([len(noise), 0, 5, len(whole)]) :])
        for read in (lambda: features(path, path), lambda: read_rows(path, holding(["WORD"]))):
            try:
                read()
            except afield.InputError as error:
                assert path.name in str(error)  # noqa: PT017


def test_quoted_cells_may_cross_the_edges_of_batches(tmp_path, monkeypatch):
    frame = pd.concat([random_table(np.random.default_rng(seed), 'a," \n') for seed in range(20)])
    monkeypatch.setattr(delimited, "LARGEST_BATCH", 17)
    assert read_table(written(tmp_path, "csv", frame)).column("WORD").cells.to_pylist() == frame["WORD"].tolist()
    with pytest.raises(afield.InputError, match="quote on line 22 "):
        read_table(saved(tmp_path, "a,b\n" + '"x\ny",1\n' * 10 + '"z,2\nz,3\n'))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('a, b, c\n1, "x, y", p\n2,  "z, ""q""" , "q"\n', [["1", "x, y", "p"], ["2", 'z, "q"', "q"]]),
        ('a,b\n"x, ""y"", z",5" disk\n', [['x, "y", z', '5" disk']]),
        ('a\tb\n1\tp\n"---"\n"Dataset: x; y"\n\n"Caveats:"\n', [["1", "p"]]),
        ("a,b,c\n1,2,p\n---,,\nCaveats,,\n", [["1", "2", "p"]]),
        ("a,b,c\n1,2,p\nSource: ONS, 2021\n", [["1", "2", "p"]]),
        ('"A title,\nin two lines"\n\na;b\n1;p\n2;\n', [["1", "p"], ["2", ""]]),
        ("a,b\r1,p\r2,q", [["1", "p"], ["2", "q"]]),
    ],
)
def test_a_csv_file_gives_its_rows_and_no_remarks(content, rows, tmp_path):
    table = read_table(saved(tmp_path, content), names=["a", "b"])
    assert [list(row.values()) for row in table.cells.to_pylist()] == rows


@pytest.mark.parametrize(
    ("line", "separator"), [("0,5;0,25;0,75;p", ";"), ("1,5\t2,5", "\t"), ("1,a;b,x", ","), ("Li, J|12|p", "|")]
)
def test_with_no_header_the_separator_leaves_no_other_within_cells(line, separator, tmp_path):
    table = read_table(saved(tmp_path, f"{line}\n" * 3), reading=Reading(header=False))
    assert list(table.cells.to_pylist()[0].values()) == line.split(separator)


def test_a_guess_at_the_code_page_is_told(tmp_path):
    path = saved(tmp_path, "city\nŁódź\n".encode("cp1250"))
    for reading, notes in ((Reading(), 1), (Reading("cp1250"), 0)):
        with gather_messages() as messages:
            read_table(path, reading=reading)
        assert ["--encoding" in message.text for message in messages] == [True] * notes


def test_a_zip_of_several_files_and_a_locked_workbook_are_refused(tmp_path):
    with pytest.raises(afield.InputError, match=r"2 files.*'b\.csv'"):
        read_table(saved(tmp_path, zipped({"a.csv": "x\n1\n", "b.csv": "x\n2\n"}), "rows.zip"))
    locked = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(1016) + "EncryptedPackage".encode("utf-16-le")
    with pytest.raises(afield.InputError, match="password"):
        read_table(saved(tmp_path, locked, "rows.xlsx"))


def test_per_cents_give_the_same_features_however_they_are_saved(tmp_path):
    points = np.arange(3, 100, 4)
    book = workbook(tmp_path / "book.xlsx", points / 100, "0%")
    signed = {"x": [f"{value}%" for value in points]}
    expected = (points - points.mean()) / points.std()
    for source, rows in ((book, signed), (signed, book), (signed, {"x": points}), ({"x": points}, signed)):
        np.testing.assert_allclose(features(source, rows)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("longest", [20, 200])
def test_durations_are_numbers_however_they_are_saved(longest, tmp_path):
    hours = np.linspace(1, longest, 20).astype(int)
    spans = [timedelta(hours=int(hour)) for hour in hours]
    forms = [workbook(tmp_path / "book.xlsx", spans, "[h]:mm:ss"), {"x": pd.Series(spans)}]
    clock = {"x": [f"{hour}:00" for hour in hours]}
    for source in forms + [clock] * (longest > 24):
        for rows in (*forms, clock):
            np.testing.assert_allclose(features(source, rows)[:, 0], (hours - hours.mean()) / hours.std(), atol=1e-6)


def test_serial_numbers_are_named_as_the_cause(tmp_path):
    dates = {"x": [date(2024, 1, day) for day in range(1, 20)]}
    serials = workbook(tmp_path / "book.xlsx", range(45300, 45320))
    for source, rows in ((dates, serials), (serials, dates)):
        with pytest.raises(afield.InputError, match="serial number"):
            features(source, rows, kinds={"x": "date" if source is dates else "number"})


def test_a_column_that_is_nearly_blank_shows_the_order_of_its_dates():
    days = np.full(5000, "", dtype=object)
    days[[1, 3]] = "12/25/2023", "03/01/2024"
    assert (
        features({"x": days}, {"x": ["01/02/2024"]}).tolist() == features({"x": days}, {"x": ["2024-01-02"]}).tolist()
    )


def test_the_last_date_of_all_is_kept(tmp_path):
    end = datetime(9999, 12, 31)
    parquet.write_table(pa.table({"x": [end]}), tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    for rows in (tmp_path / "spark.parquet", {"x": ["9999-12-31"]}, {"x": ["31/12/9999"]}):
        assert read_dates(read_table(rows).column("x"))[0] == (end - datetime(1970, 1, 1)).total_seconds()


def test_value_labels_and_declared_missing_values(tmp_path):
    frame = pd.DataFrame({"vote": [1, 2, 9, 3.0], "age": [30, 90, 41, 999.0]})
    labels = {"vote": {1: "Left", 2: "Right", 9: "Refused"}, "age": {90: "90 or over"}}
    missing = {"vote": [9], "age": [{"lo": 990, "hi": 999}]}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=missing)
    coded = frame.astype(object).replace({9: "a", 999: "b"})
    missing = {"vote": ["a"], "age": ["b"]}
    pyreadstat.write_dta(coded, tmp_path / "a.dta", variable_value_labels=labels, missing_user_values=missing)
    for name in ("a.sav", "a.dta"):
        table = read_table(tmp_path / name)
        assert table.column("vote").cells.to_pylist() == ["Left", "Right", None, "3"]
        np.testing.assert_equal(read_numbers(table.column("vote")), [1, 2, np.nan, 3])
        np.testing.assert_equal(read_numbers(table.column("age")), [30, 90, 41, np.nan])


def test_polars_widest_integers_keep_every_digit():
    frame = pl.DataFrame({"x": [1, None], "id": [2**100, 7]}, schema={"x": pl.Int128, "id": pl.Int128})
    assert read_table(frame).cells.to_pydict() == {"x": [1, None], "id": [str(2**100), "7"]}


def test_an_index_of_a_dask_frame_is_read_only_by_its_name(tmp_path):
    frame = pd.DataFrame({"ward": list("aabb"), "x": range(4)})
    dd.from_pandas(frame, 2).clear_divisions().to_parquet(tmp_path / "rows")
    assert read_table(tmp_path / "rows").names == ["ward", "x"]
    indexed = dd.from_pandas(frame.set_index("ward"), 2)
    assert read_table(indexed).names == ["x"]
    assert read_table(indexed, names=["ward"]).cells.to_pydict() == frame.to_dict("list")
