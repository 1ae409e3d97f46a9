import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from afield.papers import data


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """A folder of tiny, easy data sets, with the names and layouts of the papers' own."""
    folder, rng = tmp_path_factory.mktemp("papers"), np.random.default_rng(0)

    y, cameras = np.arange(120) % 3, np.repeat([f"cam{number}" for number in range(5)], 24)
    np.savez(folder / data.IXMAS, X=4 * np.eye(3, 6)[y] + rng.normal(size=(120, 6)), y=y, domain=cameras)

    y, inboxes = np.arange(150) % 2, np.repeat(["u00", "u01", "u02"], 50)
    counts = sparse.csr_matrix(rng.poisson(0.2 + (np.arange(20) % 2 == y[:, None])).astype(np.float32))
    parts = {name: getattr(counts, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(folder / data.SPAM, **parts, format=b"csr", y=y, domain=inboxes)

    words = np.array(["goal", "wheel", "race", "team", "the", "and", "with", "some", "orbit", "cell", "code", "dose"])
    groups = np.repeat(data.REC + data.SCI, 25)
    texts = [" ".join(rng.choice(words[:8] if group in data.REC else words[4:], 12)) for group in groups]
    pd.DataFrame({"group": groups, "text": texts}).to_parquet(folder / data.NEWS)
    return folder
