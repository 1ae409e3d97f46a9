"""Tables cut into Parquet files, for tests of folders and clusters."""

import numpy as np


def as_folder(frame, folder, files=3, **options):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(folder / f"part.{number}.parquet", **options)
    return folder
