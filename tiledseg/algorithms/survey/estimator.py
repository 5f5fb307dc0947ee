"""Shares with confidence intervals, from a stratified random sample.

With equal weights in each stratum, this is the estimator of Olofsson et al., "Good practices for
estimating area and assessing accuracy of land change", Remote Sensing of Environment 148 (2014).
"""

from dataclasses import dataclass

import numpy as np

from tiledseg.intervals import Estimate

_Z = 1.96  # For 95%.


@dataclass(frozen=True)
class Survey:
    """The answered points of a sample.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        The share of the whole that each point stands for. What they lack of 1 lies in strata
        without a point.
    strata : ndarray of shape (n,)
        Numbered from 0, without gaps.
    """

    weights: np.ndarray
    strata: np.ndarray

    @classmethod
    def stratified(
        cls, strata: np.ndarray, shares: np.ndarray, weights: np.ndarray | None = None
    ) -> "Survey":
        """Divide each stratum's share of the whole among its points, equally or by `weights`.

        All are of shape ``(n,)``: each point's stratum by any number, and that stratum's share.
        """
        _, strata = np.unique(strata, return_inverse=True)
        weights = np.ones(len(strata)) if weights is None else weights
        return cls(shares * weights / np.bincount(strata, weights)[strata], strata)

    def within(self, is_member: np.ndarray) -> "Survey":
        """Return the survey of some whole strata."""
        _, strata = np.unique(self.strata[is_member], return_inverse=True)
        return Survey(self.weights[is_member] / self.weights[is_member].sum(), strata)

    def share(
        self, is_hit: np.ndarray, sizes: np.ndarray | None = None, has_few_misses: bool = False
    ) -> Estimate | None:
        """Estimate the share of hits. `sizes` say how much each point counts, and may be 0.

        A sample with few misses is likelier to have too few than too many, so with
        `has_few_misses` the interval allows for one more. Returns None if no point counts.
        """
        sizes = np.ones(len(is_hit)) if sizes is None else sizes.astype(float)
        total = self.weights @ sizes
        if not total:
            return None
        value = float(self.weights @ (sizes * is_hit) / total)
        # To first order, the share's error is the weighted sum of these.
        effects = sizes * (is_hit - value) / total
        counts = np.bincount(self.strata)[self.strata]
        sums = np.bincount(self.strata, self.weights * effects)
        usual = (sums / np.bincount(self.strata, self.weights))[self.strata]
        # A point that is alone in its stratum is set against all, which errs on the wide side.
        deviations = self.weights * (effects - np.where(counts > 1, usual, 0))
        error = np.sqrt(np.square(deviations) @ (counts / np.maximum(counts - 1, 1)))

        # A stratum whose answers all agree has no variance, though it may hide a few others. So
        # the error is at least what one other answer would change.
        size = sizes[sizes > 0].mean()
        rise = (self.weights * (size * (1 - value) / total - usual)).max()
        fall = (self.weights * (usual + size * value / total)).max()
        low = max(value - _Z * max(error, fall) - (fall if has_few_misses else 0), 0)
        high = min(value + _Z * max(error, rise), 1)

        # Strata without a point may be all hits, or none.
        unsampled = size * max(1 - self.weights.sum(), 0)
        unknown = unsampled / (total + unsampled)
        return Estimate(value, float(low * (1 - unknown)), float(high + (1 - high) * unknown))
