"""One folder a method: its maths as functions, and a thin estimator."""
