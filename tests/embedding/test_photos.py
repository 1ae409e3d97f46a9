import numpy as np
import pytest
from PIL import Image

from afield import InputError
from afield.embedding.photos import list_photos, open_photo
from afield.messages import gather_messages


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def reopened(tmp_path, image, name="photo.png", **options):
    image.save(tmp_path / name, **options)
    photo = open_photo(tmp_path / name)
    assert photo.mode == "RGB"
    return np.asarray(photo)


@pytest.mark.parametrize(
    ("name", "columns"),
    [("a.JPG", {}), ("007/a.png", {"label": "007"}), ("shop [1]/mug/a.webp", {"domain": "shop [1]", "label": "mug"})],
)
def test_folders_give_the_domain_and_the_label(tmp_path, name, columns):
    touch(tmp_path, name)
    assert list_photos(tmp_path, flat=False).to_dict("records") == [{"file": name, "path": tmp_path / name, **columns}]


def test_hidden_files_are_passed_over_and_other_files_noted(tmp_path):
    touch(tmp_path, "mug/b.jpg", "mug/a.jpg", "mug/._a.jpg", ".cache/x/y/z.jpg", ".DS_Store", "notes.txt")
    with gather_messages() as messages:
        assert list(list_photos(tmp_path, flat=False)["file"]) == ["mug/a.jpg", "mug/b.jpg"]
    assert [message.text for message in messages] == ["Passed over files that are not photos: 'notes.txt'."]


@pytest.mark.parametrize("names", [["shop/mug/a.jpg", "home/b.jpg"], ["2024/shop/mug/a.jpg"]])
def test_an_unclear_layout_is_refused_unless_folders_are_ignored(tmp_path, names):
    touch(tmp_path, *names)
    with pytest.raises(InputError, match=r"mug/a\.jpg.*--flat"):
        list_photos(tmp_path, flat=False)
    assert list(list_photos(tmp_path, flat=True).columns) == ["file", "path"]


def test_a_folder_with_no_photos_is_refused(tmp_path):
    with pytest.raises(InputError, match="no photos"):
        list_photos(tmp_path, flat=False)


def test_a_photo_stored_on_its_side_is_turned_upright(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (6, 4, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    assert np.array_equal(reopened(tmp_path, Image.fromarray(np.rot90(upright)), exif=exif), upright)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_parts_become_white(tmp_path, mode):
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], dtype=np.uint8)).convert(mode)
    assert reopened(tmp_path, image).tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize(
    ("levels", "name"),
    [
        (np.array([[0, 51, 255]], dtype=np.uint8), "grey.png"),
        (np.array([[0, 51 * 257, 65535]], dtype=np.uint16), "scan.png"),
        (np.array([[0, 819, 4095]], dtype=np.uint16), "twelve bits.png"),
        (np.array([[0, 0.2, 1]], dtype=np.float32), "scan.tif"),
    ],
)
def test_greyscale_keeps_its_tones_at_any_depth(tmp_path, levels, name):
    assert reopened(tmp_path, Image.fromarray(levels), name).tolist() == [[[0] * 3, [51] * 3, [255] * 3]]


def test_a_large_photo_is_shrunk_as_it_is_read(tmp_path):
    assert reopened(tmp_path, Image.new("L", (2100, 2400)), "large.jpg").shape == (1200, 1050, 3)
