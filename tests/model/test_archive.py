import hashlib
import json
import pickle
import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from afield import InputError
from afield.model import archive
from afield.model.archive import form_class, read_archive, write_archive
from afield.model.saved_classes import FORMS
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=4)
dtypes = st.sampled_from(["?", "u1", "<i4", ">i8", "f2", "f4", "f8", "U3", "M8[s]"])
leaves = st.one_of(
    scalars,
    st.sampled_from(["?", "i4", "f4", "f8"]).flatmap(lambda name: arrays.from_dtype(np.dtype(name))),
    arrays.arrays(dtypes, shapes),
    arrays.arrays("f8", (3, 2)).map(np.transpose),
    arrays.arrays("f4", (3, 4), elements=st.sampled_from([0, 0, 1.5])).map(sparse.csr_array),
    st.lists(scalars, max_size=3).map(lambda items: np.array(items, dtype=object)),
)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3).map(tuple) | st.builds(Linear, inner, inner))


def exactly(value):
    """Something that is equal only for values of the same types and contents."""
    if is_dataclass(value):
        return type(value), [exactly(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, tuple):
        return [exactly(item) for item in value]
    if sparse.issparse(value):
        return value.format, exactly(value.toarray())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides if value.size > 1 else None, repr(value.tolist())
    return type(value), repr(value)


@pytest.fixture
def saved(tmp_path):
    rows = sparse.csr_array(np.eye(2))
    write_archive(tmp_path / "m.afield", Kernel(rows, 2.0, np.ones((2, 2)), np.zeros(2), ("source rows",)))
    return tmp_path / "m.afield"


def rewrite(path, change, seal=False):
    """Edit a file's manifest as a zip tool would, or as another release would if `seal` is set."""
    with zipfile.ZipFile(path) as old:
        entries = {name: old.read(name) for name in old.namelist()}
        comment = old.comment
    manifest = json.loads(entries["model.json"])
    change(manifest)
    entries["model.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in entries.items():
            new.writestr(name, content)
        new.comment = comment
    if seal:
        body = path.read_bytes()[:-64]
        path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


@seeded
@given(value=values)
def test_any_value_comes_back_exactly_and_saves_to_the_same_bytes(tmp_path, value):
    write_archive(tmp_path / "first", value)
    loaded = read_archive(tmp_path / "first")
    write_archive(tmp_path / "second", loaded)
    assert exactly(loaded) == exactly(value)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_every_cut_and_every_changed_byte_is_refused(saved):
    whole = saved.read_bytes()
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 1 << place % 8
        for content in (whole[:place], changed):
            saved.unlink()  # some file systems flush a file that is overwritten
            saved.write_bytes(content)
            with pytest.raises(InputError, match=r"m\.afield (is truncated|is not an afield)|Cannot open"):
                read_archive(saved)


def test_the_file_is_a_plain_zip_of_json_and_arrays_with_no_time_in_it(saved):
    with zipfile.ZipFile(saved) as file:
        assert json.loads(file.read("model.json"))["content"]["form"] == "kernel"
        assert {entry.date_time for entry in file.infolist()} == {(1980, 1, 1, 0, 0, 0)}
    with np.load(saved, allow_pickle=False) as file:
        assert file["arrays/3"].tolist() == [[1, 1], [1, 1]]


def test_an_edited_manifest_fails_the_checksum(saved):
    rewrite(saved, lambda manifest: manifest["content"]["fields"].update(width=3.0))
    with pytest.raises(InputError, match="checksum"):
        read_archive(saved)


@pytest.mark.parametrize(
    ("change", "seal", "named"),
    [
        (lambda manifest: manifest.update(version=99), False, "99"),
        (lambda manifest: manifest["content"].update(form="pathlib.Path"), True, "pathlib.Path"),
        (lambda manifest: manifest["content"]["fields"].update(degree=3), True, "kernel.degree"),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(saved, change, seal, named):
    rewrite(saved, change, seal)
    with pytest.raises(InputError, match=f"newer afield.*{named}.*Upgrade"):
        read_archive(saved)


def test_sparse_indices_past_the_shape_are_refused(saved):
    rewrite(saved, lambda manifest: manifest["content"]["fields"]["rows"].update(shape=[2, 1]), seal=True)
    with pytest.raises(InputError, match="damaged"):
        read_archive(saved)


def test_a_file_from_before_a_field_was_added_gets_its_default(tmp_path):
    path = tmp_path / "m.afield"
    write_archive(path, Scaling(None, np.ones(2), unit_length=True))
    rewrite(path, lambda manifest: manifest["content"]["fields"].pop("unit_length"), seal=True)
    assert read_archive(path).unit_length is False


def test_other_files_are_named_as_foreign(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps([1]))
    np.savez(tmp_path / "arrays.npz", a=np.ones(2))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name} is not an afield model file"):
            read_archive(path)
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="Cannot read the model file"):
            read_archive(path)


def test_the_size_limit_holds_for_writing_and_for_what_a_file_unpacks_to(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 50_000)
    before = saved.read_bytes()
    with pytest.raises(InputError, match="limit is 50,000"):
        write_archive(saved, np.zeros(10_000))
    assert saved.read_bytes() == before
    np.savez_compressed(tmp_path / "packed.npz", a=np.zeros(10_000))
    with pytest.raises(InputError, match="limit is 50,000"):
        read_archive(tmp_path / "packed.npz")


@pytest.mark.parametrize("value", [{"a": 1}, [1], print, np.array([object()])])
def test_nothing_off_the_list_is_saved(tmp_path, value):
    with pytest.raises(InputError, match="cannot hold"):
        write_archive(tmp_path / "m.afield", Linear(value, None))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_a_frozen_dataclass(name):
    assert form_class(name).__dataclass_params__.frozen
