"""Finding photos in a folder, and opening them as a person would see them."""

import glob
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from afield.errors import InputError, listing
from afield.messages import note

# Pillow cannot open HEIC without a plug-in. It is listed so that such photos are named as unreadable.
ENDINGS = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".heif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
# What the folders above a photo mean, by how many there are.
LAYOUTS = ((), ("label",), ("domain", "label"))
# Models look at a few hundred pixels a side, so larger photos are shrunk towards this as they are read.
AMPLE_SIDE = 1024


def list_photos(folder: Path, flat: bool) -> pd.DataFrame:
    """One row a photo, in order of path: `file`, then `domain` and `label` where the folders give them."""
    found = sorted(PurePath(name) for name in glob.glob("**/*", root_dir=folder, recursive=True))
    files = [path for path in found if (folder / path).is_file() or not (folder / path).exists()]
    photos = [path for path in files if path.suffix.lower() in ENDINGS]
    if not photos:
        raise InputError(f"{folder} holds no photos. afield looks for files ending in {', '.join(sorted(ENDINGS))}.")
    if len(photos) < len(files):
        note(f"Passed over files that are not photos: {listing(p for p in files if p.suffix.lower() not in ENDINGS)}.")
    table = pd.DataFrame(
        {"file": [_printable(path.as_posix()) for path in photos], "path": [folder / path for path in photos]}
    )
    for level, column in enumerate(() if flat else _layout(folder, photos)):
        table[column] = [_printable(path.parts[level]) for path in photos]
    return table


def _layout(folder: Path, photos: list[PurePath]) -> tuple[str, ...]:
    examples = {len(path.parts) - 1: path for path in photos}
    if len(examples) > 1 or max(examples) >= len(LAYOUTS):
        raise InputError(
            f"Cannot tell the labels from the folders in {folder}, which has {listing(examples.values())}. Lay every "
            "photo out as domain/class/photo.jpg, class/photo.jpg or photo.jpg, or ignore the folders with --flat."
        )
    return LAYOUTS[max(examples)]


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which Parquet refuses."""
    return name.encode(errors="backslashreplace").decode()


def open_photo(path: Path) -> Image.Image | None:
    """The photo upright and in RGB, with anything transparent on white. None if it cannot be read."""
    try:
        with Image.open(path) as stored:
            stored.draft(None, (AMPLE_SIDE, AMPLE_SIDE))
            photo = _in_eight_bits(ImageOps.exif_transpose(stored))
            if photo.has_transparency_data:
                photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
            return photo.convert("RGB").reduce(max(1, min(photo.size) // AMPLE_SIDE))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def _in_eight_bits(photo: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greyscale at 255, which leaves a scan nearly all white."""
    if not photo.mode.startswith(("I", "F")):
        return photo
    levels = np.nan_to_num(np.asarray(photo, dtype=np.float32))
    low = levels.min()
    high = levels.max()
    if photo.mode.startswith("I;16"):  # scanners and cameras keep 10, 12 or 14 bits in the same 16
        low = 0
        high = next(2**bits - 1 for bits in range(8, 17, 2) if high < 2**bits)
    return Image.fromarray(np.round((levels - low) * (255 / ((high - low) or 1))).astype(np.uint8))
