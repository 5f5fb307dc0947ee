"""The optical densities of haematoxylin and DAB, by Ruifrok and Johnston's colour deconvolution."""

import numpy as np

STAINS = ("haematoxylin", "dab")

# What each absorbs of red, green and blue. QuPath's defaults are the same.
_HAEMATOXYLIN = np.array([0.651, 0.701, 0.290])
_DAB = np.array([0.269, 0.568, 0.778])

DENSITIES = -np.log10(np.arange(256, dtype=np.float32).clip(min=1) / 255)
"""The optical density of each value of a byte. Black gets that of 1, about 2.4."""


def unmixed(densities: np.ndarray) -> np.ndarray:
    """Return ``(n, 2)`` densities of the `STAINS`, from ``(n, 3)`` of red, green and blue."""
    vectors = np.array([_HAEMATOXYLIN, _DAB, np.cross(_HAEMATOXYLIN, _DAB)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.einsum("nc,cs->ns", densities, np.linalg.inv(vectors)[:, :2])
