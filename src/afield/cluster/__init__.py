"""Fitting on a Dask cluster, to rows that one machine cannot hold. Only this package imports Dask."""
