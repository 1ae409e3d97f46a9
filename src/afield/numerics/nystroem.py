"""The Nystroem approximation of the RBF kernel (Williams and Seeger 2001)."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.cholesky import factor, invert_factor
from afield.numerics.kernels import rbf
from afield.numerics.matrices import batches


class Nystroem:
    """Features phi with phi(x) . phi(y) = k(x, M) inv(k(M, M) + ridge I) k(M, y), for m landmarks M.

    A linear model w of the features is the kernel model on the landmarks whose weights are `whitening @ w`.
    Unlike scikit-learn's, it takes landmarks that the caller chose, and factors them by Cholesky rather than an SVD.

    >>> X = np.array([[0.0], [1.0], [3.0]])
    >>> features = Nystroem(X, width=2, ridge=1e-6).features(X)
    >>> np.allclose(features @ features.T, rbf(X, X, 2), atol=1e-4)
    True
    """

    def __init__(self, landmarks: Matrix, width: float, ridge: float) -> None:
        self.landmarks = landmarks
        self.width = width
        self.whitening = invert_factor(factor(rbf(landmarks, landmarks, width), ridge)).T  # (m, m)

    def features(self, X: Matrix) -> Array:
        """(n, m), float32."""
        landmarks = self.landmarks.astype(np.float32, copy=False)
        whitening = self.whitening.astype(np.float32, copy=False)
        features = np.empty((X.shape[0], len(whitening)), dtype=np.float32)
        for part in batches(X.shape[0], 4 * len(whitening)):
            kernel = rbf(X[part].astype(np.float32, copy=False), landmarks, self.width)
            np.matmul(kernel, whitening, out=features[part])
        return features
