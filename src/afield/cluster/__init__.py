"""Rows on a Dask cluster, which one machine cannot hold. Only this package imports Dask.

The process that calls `fit` holds each row's label, domain, groups and weight, and samples of rows. Everything else is
a pass, in which each task takes one piece (a Dask partition, or row groups of up to about 4 million cells). Sums are
added in a fixed order, so a lost worker costs only time.

Each table is read four times: for its labels, domains, groups and weights; for a sample that settles the columns'
kinds; to count; and to encode. A column that may be a row number, is nearly empty, or has dates such as 01/02/2024 is
read once more. Samples, the steps of logistic regression and scoring then use the features that the workers kept.

The samples are the same rows as in memory, and counts are over all rows, so the model differs only by rounding, with
three exceptions. A sample of 2,000 rows decides whether wide rows are sparse. Each piece shows how to read 01/02/2024
or 1,234, or else the source's dates and the first rows' numbers do. Another library's base gets each piece's columns in
Arrow's types.
"""
