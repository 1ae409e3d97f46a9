"""Low-rank exemplar classifiers (Xu, Li, Niu and Xu, ECCV 2014)."""
