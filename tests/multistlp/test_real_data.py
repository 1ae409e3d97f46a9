import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from afield import MultiSourceTransferSVM


def test_totals_for_groups_of_ten_teach_a_new_pair_of_newsgroups(shared_data):
    pairs = ["rec.autos sci.crypt", "rec.motorcycles sci.electronics", "rec.sport.hockey sci.space"]
    domains = {name: domain for domain, pair in zip([0, 1, -1], pairs, strict=True) for name in pair.split()}
    posts = pd.read_parquet(shared_data / "newsgroups.parquet")
    posts = posts[posts["group"].isin(domains)].sample(frac=1, random_state=0)
    X = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(posts["text"])
    y, domain = posts["group"].str[:3].to_numpy(dtype=str), posts["group"].map(domains).to_numpy()
    scored = (domain < 0) & (np.arange(len(y)) % 2 == 0)
    seen = (domain < 0) & ~scored
    group = (np.cumsum(seen) - 1) // 10

    model = MultiSourceTransferSVM().fit(
        X[~scored], y[~scored], domain[~scored], group[~scored], pd.crosstab(group[seen], y[seen])
    )
    assert model.score(X[scored], y[scored]) > 0.96
