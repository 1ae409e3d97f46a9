"""However a table is saved, it gives the same model and predictions, or a message that names the cause."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from clinic import patients
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

import afield
from afield.io import delimited, parquet
from afield.io.options import Reading
from afield.io.reading import read_batches, read_table


def german(frame, **options):
    cost = frame["cost"].map(lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")))
    seen = pd.to_datetime(frame["seen"]).dt.strftime("%d.%m.%Y")
    return frame.assign(cost=cost, seen=seen).to_csv(index=False, sep=";", decimal=",", **options)


def plain(frame, **options):
    return frame.to_csv(index=False, **options)


def dated(pattern):
    return lambda frame: plain(frame.assign(seen=pd.to_datetime(frame["seen"]).dt.strftime(pattern))).encode()


WRITERS = {
    "plain.csv": lambda frame: plain(frame).encode(),
    "tabs.tsv": lambda frame: plain(frame, sep="\t").encode(),
    "zipped.CSV.gz": lambda frame: gzip.compress(plain(frame).encode()),
    "german.csv": lambda frame: german(frame, lineterminator="\r\n").encode("cp1252"),
    "bom.csv": lambda frame: plain(frame).encode("utf-8-sig"),
    "unicode.txt": lambda frame: plain(frame, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "titled.csv": lambda frame: ("Study, 2024\nOutcome;disease\n\n" + german(frame) + "Source: the clinic\n").encode(),
    "padded.csv": lambda frame: ("disease;;;;;;;;;\n;;;;;;;;;\n" + german(frame) + ";;;;;;;;;\n").encode(),
    "summed.csv": lambda frame: (plain(frame) + "Total,5000,1,2,,,,,,\nNote: ages in years,,,,,,,,,\n").encode(),
    "margins.csv": lambda frame: "".join(f",{line},\n" for line in plain(frame).splitlines()).encode(),
    "spaces.csv": lambda frame: plain(frame, na_rep="?").replace(",", " , ").encode(),
    "thousands.csv": lambda frame: plain(frame.assign(cost=frame["cost"].map("${:,}".format)), na_rep="NA").encode(),
    "shouted.csv": lambda frame: plain(
        frame.assign(city=frame["city"].str.upper()).rename(columns=str.upper).iloc[:, ::-1]
    ).encode(),
    "day-first.csv": dated("%d/%m/%Y"),
    "month-first.csv": dated("%m/%d/%y"),
    "month-names.csv": dated("%d-%b-%Y"),
    "table.parquet": lambda frame: frame.assign(seen=pd.to_datetime(frame["seen"])).to_parquet(),
}


def fit(source, target):
    return afield.fit(source, "disease", target=target, ignore=["ward"], method="source")


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.fixture(scope="module")
def clean():
    source, target = patients(), patients(60, seed=1)
    model = fit(source, target)
    return source, target, model, model.predict_proba(target)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gives_the_model_of_the_frame(name, clean, tmp_path):
    source, target, model, expected = clean
    paths = [saved(tmp_path, f"{place}{name}", WRITERS[name](rows)) for place, rows in enumerate((source, target))]
    other = fit(*paths)
    np.testing.assert_allclose(other.predict_proba(target), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(paths[1]), expected, atol=1e-12)
    assert list(other.classes_) == ["ill", "well"]


def test_polars_and_records_give_the_model_of_the_frame(clean):
    source, target, model, expected = clean
    polars = pl.from_pandas(source).with_columns(pl.col("city").cast(pl.Categorical), pl.col("seen").str.to_date())
    np.testing.assert_allclose(fit(polars, pl.from_pandas(target).lazy()).predict_proba(target), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(target.to_dict("records")), expected)


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(clean, tmp_path):
    source, target, _, expected = clean
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["disease study"]}).to_excel(book, sheet_name="Cover")
        rows = source.assign(seen=pd.to_datetime(source["seen"]))
        rows.to_excel(book, sheet_name="Rows", index=False, startrow=2, startcol=1)
    np.testing.assert_allclose(fit(tmp_path / "book.xlsx", target).predict_proba(target), expected, atol=1e-9)


def test_merged_cells_and_numbers_typed_as_text_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], [None, "ward", "dose"], [None, "north", 1.234], [None, None, "2,5"], [None, "south", "1.234,5"]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table.cells.to_pydict() == {"ward": ["north", "north", "south"], "dose": ["1,234", "2,5", "1.234,5"]}
    assert table.reading.decimal == ","


def test_batches_add_up_to_the_file_and_name_the_right_row(clean, tmp_path, monkeypatch):
    _, _, model, _ = clean
    rows = patients(2500, seed=2)
    monkeypatch.setattr(delimited, "LARGEST_BATCH", 50_000)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 1000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    for name in ("german.csv", "table.parquet"):
        path = saved(tmp_path, name, WRITERS[name](rows))
        assert len(list(read_batches(path))) > 2
        np.testing.assert_allclose(model.predict_proba(path), model.predict_proba(rows))
    dirty = rows.astype({"age": str})
    dirty.loc[2221, "age"] = "old"
    with pytest.raises(afield.InputError, match="row 2222 of column 'age' is 'old'"):
        model.predict(saved(tmp_path, "dirty.csv", plain(dirty)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_SIZE", 64)
    for padding in range(60, 64):
        path = saved(tmp_path, "late.csv", ("a,b\n" + "x,y\n" * 31 + "x" * padding + "é€,ü\n").encode(encoding))
        assert read_table(path, names=["a"]).column("b").cells[-1].as_py() == "ü"


def test_options_give_the_encoding_the_separator_and_no_header(tmp_path):
    path = saved(tmp_path, "rows.txt", "1,5:Łódź\n2,5:Brno\n".encode("cp1250"))
    table = read_table(path, reading=Reading(encoding="cp1250", separator=":", header=False))
    assert table.cells.to_pydict() == {"1": ["1,5", "2,5"], "2": ["Łódź", "Brno"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y", "no rows"),
        ("1,a\n2,b\n", "no column 'y'.*--no-header"),
        ("x,y\n1,a\n2,5,b\n3,a\n", "row 3 .* has 3 cell"),
        ("x,y\n1,5,a\n2,5,b\n", "has 3 cell"),
        ("x,z,y\n1,2,a\n2,3,b\n3,4", "has 2 cell"),
        ('y,x\na,1\nb,"2\na,3\nb,4\n', "quote on line 3"),
        ('y,x\na,"big\nb,small\na,"very" big\nb,tiny\n', "quote on line 2"),
        ("x,x,y\n1,2,a\n2,3,b\n", "several columns named 'x'"),
        ("x;y\n1.234;a\n2.345;b\n", "'1.234'.*--decimal"),
        ("x,y\n01/02/2024,a\n03/04/2024,b\n", "'01/02/2024'.*--day-first"),
        ("x,y\n2024-02-30,a\n2024-03-01,b\n", "'2024-02-30', which is not a date"),
        ("x,y\n1,a\n2,b\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (bytes(range(256)), "not UTF-8"),
    ],
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(content, cause, tmp_path):
    with pytest.raises(afield.InputError, match=cause):
        afield.fit(saved(tmp_path, "rows.csv", content), "y", method="source")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npy", "a.npz", "a.mat", "a.svm", "a.csv.gz", "a.pkl"])
@pytest.mark.parametrize("content", ["", "this is no such file\n" * 20])
def test_a_damaged_file_is_refused_by_name(name, content, tmp_path):
    with pytest.raises(afield.InputError, match=name):
        afield.fit(saved(tmp_path, name, content), "y", method="source")


def test_matrix_files_give_the_model_of_the_array(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2 * 2 - 1
    X = np.round(rng.normal(size=(60, 5)) + y[:, None], 3)
    expected = afield.fit(X, y, method="source").predict_proba(X)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    np.savez(tmp_path / "dense.npz", X=X, y=y)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(X))
    io.savemat(tmp_path / "rows.mat", {"fts": X, "labels": y[:, None]})
    io.savemat(tmp_path / "columns.mat", {"X_src": X.T, "Y_src": y})
    dump_svmlight_file(X, y, str(tmp_path / "train"), zero_based=False)
    labels = {"X.npy": str(tmp_path / "y.npy"), "dense.npz": "y", "sparse.npz": y, "rows.mat": "labels"}
    for name, label in (labels | {"columns.mat": "Y_src", "train": "label"}).items():
        model = afield.fit(tmp_path / name, label, method="source")
        assert model.classes_.tolist() == [-1, 1]
        np.testing.assert_allclose(model.predict_proba(tmp_path / name), expected, atol=1e-6)


def test_svmlight_files_line_up_whichever_columns_they_use(tmp_path):
    model = afield.fit(saved(tmp_path, "a.svm", "1 0:1 1:1\n-1 2:1 3:1\n" * 10), "label", method="source")
    assert model.predict(saved(tmp_path, "b.svm", "0 1:1\n0 2:1\n")).tolist() == [1, -1]
    assert model.predict(saved(tmp_path, "c.svm", "0 1:1 9:1\n")).tolist() == [1]


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "X.npy", np.array([[{}, {}]], dtype=object))
    with pytest.raises(afield.InputError, match="plain arrays"):
        read_table(tmp_path / "X.npy")


def test_real_exports_read_as_pandas_does_when_told_how(shared_data):
    hospitals = sorted((shared_data / "raw").glob("processed.*.data"))
    cases = [
        ([shared_data / "raw" / "bank-additional.csv"], "y", {"sep": ";"}),
        ([shared_data / "raw" / "adult-first-2000.data"], "15", {"header": None, "skipinitialspace": True}),
        (hospitals, "14", {"header": None}),
    ]
    for paths, label, how in cases:
        frames = [pd.read_csv(path, na_values="?", **how) for path in paths]
        frames = [frame.rename(columns=lambda name: name + 1) if "header" in how else frame for frame in frames]
        model = afield.fit(paths, label, method="source", reading=Reading(header="header" not in how))
        expected = afield.fit(frames, label, method="source").predict_proba(frames[0])
        np.testing.assert_allclose(model.predict_proba(frames[0]), expected, atol=1e-6)


def test_too_many_columns_are_refused_before_any_row_is_parsed(tmp_path):
    (tmp_path / "wide.csv").write_text("a," * 100_000 + "b\n1,2\n")  # parsed, the short row would be the fault
    with pytest.raises(afield.InputError, match="may have 100,000"):
        read_table(tmp_path / "wide.csv", names=["b"])
