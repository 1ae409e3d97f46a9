"""The Domain Adaptation Machine on exemplar classifiers (Xu, Li, Niu and Xu, ECCV 2014, section 4.2)."""
