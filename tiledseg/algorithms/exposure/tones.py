"""Bringing the brightness and colour of one image to those of another.

Matching means and deviations goes wrong when the content differs, as it does when a colony grows or
a slide is mostly glass. So pixels are sorted into a few tones, and the tones' medians are matched,
however many pixels each has.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix

PATCH = 4
"""The side of the patches that are sampled, which averages the noise away."""

_FLAT = 0.15  # Of nearly the greatest contrast in a patch.
_ENOUGH = 0.01  # A tone with this share of the patches has half of its full weight.
_RIDGE = 0.02
_MATCH_ERROR = 0.1  # Of the range of colours.
_ROUNDS = 8
_PREFERENCE = 0.7  # A fresh start must fit this much better than the one that is given.
_BLANK = 0.25  # Of the reference's strongest contrast. Below it, an image shows only background.
_MOST_NOISE = 4  # Times the reference's. More means that noise was stretched to look like objects.
_LEAST_NOISE = 0.01  # Of the range of colours.


@dataclass(frozen=True)
class Exposure:
    """Takes each channel's stored values to the reference's, as ``gain * value + offset``."""

    gain: np.ndarray
    offset: np.ndarray

    @classmethod
    def uniform(cls, channels: int, gain: float = 1.0) -> "Exposure":
        """Return a single gain for all channels."""
        return cls(np.full(channels, gain), np.zeros(channels))

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return bool((self.gain == 1).all() and not self.offset.any())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map ``(n, channels)``."""
        return values * self.gain + self.offset

    def undone(self, values: np.ndarray) -> np.ndarray:
        """Map ``(n, channels)`` back to stored values."""
        return (values - self.offset) / self.gain

    def then(self, other: "Exposure") -> "Exposure":
        """Return this exposure followed by another."""
        return Exposure(other.gain * self.gain, other(self.offset))

    def into(self, mix: ChannelMix) -> ChannelMix:
        """Return the mix that does to stored values what `mix` does to the reference's."""
        return dataclasses.replace(mix, low=self.undone(mix.low), high=self.undone(mix.high))

    def drifted(self, before: "Exposure", after: "Exposure") -> "Exposure":
        """Return this exposure for an image that has changed as `before` has into `after`."""
        gain = self.gain / before.gain
        return Exposure(gain * after.gain, self.offset + gain * (after.offset - before.offset))

    def towards(self, other: "Exposure", share: float) -> "Exposure":
        """Return a blend of the two."""
        gain, offset = other.gain - self.gain, other.offset - self.offset
        return Exposure(self.gain + share * gain, self.offset + share * offset)


class Fit(NamedTuple):
    """An exposure, and the mean distance from the patches to their tones under it."""

    exposure: Exposure
    error: float


@dataclass(frozen=True)
class Patches:
    """A sample of an image: mean colours ``(n, channels)``, and the deviations within each."""

    colours: np.ndarray
    deviations: np.ndarray

    @classmethod
    def joined(cls, samples: Sequence["Patches"]) -> "Patches":
        """Put several samples together."""
        colours = np.concatenate([sample.colours for sample in samples])
        return cls(colours, np.concatenate([sample.deviations for sample in samples]))

    def exposed(self, exposure: Exposure) -> "Patches":
        """Return the patches in the reference's values."""
        return Patches(exposure(self.colours), self.deviations * exposure.gain)

    @property
    def is_flat(self) -> np.ndarray:
        """Which patches are as even as glass. They say nothing about the colour of tissue."""
        contrast = (self.deviations / np.maximum(self.colours.std(axis=0), 1e-30)).mean(axis=1)
        return contrast < _FLAT * np.quantile(contrast, 0.99)


@dataclass(frozen=True)
class Tones:
    """The reference's colours.

    Attributes
    ----------
    centres : ndarray of shape (tones, channels)
        A patch belongs to the nearest.
    medians : ndarray of shape (2 * tones, channels)
        Of the textured and of the flat patches of each.
    shares : ndarray of shape (2 * tones,)
    limits : ndarray of shape (2, channels)
        The range of the patches' colours.
    contrasts : ndarray of shape (2,)
        The median and nearly the greatest deviation within a patch, as shares of that range.
    """

    centres: np.ndarray
    medians: np.ndarray
    shares: np.ndarray
    limits: np.ndarray
    contrasts: np.ndarray

    @classmethod
    def fit(cls, patches: Patches, centres: np.ndarray) -> "Tones":
        """Cluster a reference's patches, starting from the mean colour of each class."""
        colours = patches.colours
        limits = _limits(colours)
        for _round in range(_ROUNDS):
            tones, _ = _nearest(colours, centres, limits)
            medians, shares = _medians(colours, tones, len(centres))
            centres = np.where(shares[:, None] > 0, medians, centres)
        tones, _ = _nearest(colours, centres, limits)
        medians, shares = _medians(colours, 2 * tones + patches.is_flat, 2 * len(centres))
        contrasts = np.quantile(_contrasts(patches, limits), [0.5, 0.99])
        return cls(centres, medians, shares, limits, contrasts)

    @property
    def span(self) -> np.ndarray:
        """The range of the reference's colours in each channel."""
        return np.ptp(self.limits, axis=0)

    def nearest(self, colours: np.ndarray) -> np.ndarray:
        """Return the tone of each of ``(n, channels)`` colours."""
        tones, _ = _nearest(colours, self.centres, self.limits)
        return tones

    def guesses(self, patches: Patches, start: Exposure) -> tuple[Exposure, Exposure]:
        """Return two exposures to search from: `start`, and that which gives the same range."""
        low, high = _limits(patches.colours)
        gain = self.span / (high - low)
        return start, Exposure(gain, self.limits[0] - gain * low)

    def match(self, patches: Patches, start: Exposure) -> Exposure:
        """Return the exposure that gives another image these tones, searching from `start`."""
        near, far = (self.refine(patches, guess) for guess in self.guesses(patches, start))
        if far.error < _PREFERENCE * near.error and not self.is_noise(patches, far.exposure):
            return far.exposure
        return near.exposure

    def is_noise(self, patches: Patches, exposure: Exposure) -> bool:
        """Return whether an exposure stretches an image's noise until it looks like objects."""
        noise = np.quantile(_contrasts(patches.exposed(exposure), self.limits), 0.05)
        return bool(noise > _MOST_NOISE * max(self.contrasts[0], _LEAST_NOISE))

    def noise_of(self, patches: Patches) -> float:
        """Return the typical deviation within an image's patches, over that of the reference."""
        tiny = 1e-6  # Drawn images have none.
        typical = np.median(_contrasts(patches, self.limits))
        return float((typical + tiny) / (self.contrasts[0] + tiny))

    def is_blank(self, patches: Patches, exposure: Exposure) -> bool:
        """Return whether an image, so exposed, has none of the reference's edges or texture."""
        contrasts = _contrasts(patches.exposed(exposure), self.limits)
        return bool(np.quantile(contrasts, 0.99) < _BLANK * self.contrasts[1])

    def partly(self, start: Exposure, matched: Exposure, degree: float) -> Exposure:
        """Go `degree` of the way from `start` to `matched`, and farther if they are far apart.

        A match has errors of its own, so a small shift is only partly believed. A large one is
        mostly real.
        """
        gaps = (start(matched.undone(self.centres)) - self.centres) / self.span
        shift = np.sqrt(np.mean(np.square(gaps)))
        believed = degree * (1 + shift / _MATCH_ERROR)
        return start.towards(matched, believed / (believed + 1 - degree))

    def refine(self, patches: Patches, start: Exposure) -> Fit:
        """Assign the patches to tones and fit the exposure, in turn."""
        exposure = start
        colours = patches.colours
        is_flat = patches.is_flat | self.is_blank(patches, start)
        # Where a channel's tones hardly differ, its gain stays as it was.
        ridge = _RIDGE * np.square(self.span / 4 / start.gain)
        before = np.empty(0, np.intp)
        for _ in range(_ROUNDS):
            tones, distances = _nearest(exposure(colours), self.centres, self.limits)
            if np.array_equal(tones, before):  # Every further round would be the same.
                break
            before = tones
            medians, shares = _medians(colours, 2 * tones + is_flat, len(self.shares))
            shares = np.minimum(shares, self.shares)
            weights = shares / (shares + _ENOUGH)
            if not weights.any():
                break
            actual = np.average(medians, axis=0, weights=weights)
            wanted = np.average(self.medians, axis=0, weights=weights)
            x, y = medians - actual, self.medians - wanted
            gain = (weights @ (x * y) + ridge * start.gain) / (weights @ (x * x) + ridge)
            gain = np.clip(gain, start.gain / 4, start.gain * 4)
            exposure = Exposure(gain, wanted - gain * actual)
        # In the image's own values, or else shrinking all colours onto one tone would fit best.
        mean_gain = np.exp(np.log(exposure.gain).mean())
        return Fit(exposure, float(distances.mean() / mean_gain))


def sample_patches(pixels: np.ndarray, valid: np.ndarray | None, count: int) -> Patches:
    """Return at most `count` patches with data, at random, from ``(channels, z, y, x)``."""
    sides = np.minimum(pixels.shape[2:], PATCH)
    room = np.subtract(pixels.shape[1:], (0, *sides - 1))
    z, y, x = np.random.default_rng(0).integers(0, room, (count, 3)).T
    dy, dx = np.indices(tuple(sides)).reshape(2, -1, 1)
    kept = slice(None) if valid is None else valid[z, y + dy, x + dx].all(axis=0)
    values = pixels[:, z[kept], y[kept] + dy, x[kept] + dx].astype(float)
    return Patches(values.mean(axis=1).T, values.std(axis=1).T)


def _limits(colours: np.ndarray) -> np.ndarray:
    low, high = np.quantile(colours, [0.002, 0.998], axis=0)
    return np.array([low, np.where(high > low, high, low + 1)])


def _contrasts(patches: Patches, limits: np.ndarray) -> np.ndarray:
    return (patches.deviations / np.ptp(limits, axis=0)).mean(axis=1)


def _nearest(
    colours: np.ndarray, centres: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each colour's nearest centre, and its distance as a share of the range."""
    span = np.ptp(limits, axis=0)
    points = (colours - limits[0]) / span
    centres = (centres - limits[0]) / span
    squares = np.square(centres).sum(axis=1) - 2 * points @ centres.T
    least = np.maximum(squares.min(axis=1) + np.square(points).sum(axis=1), 0)
    return squares.argmin(axis=1), np.sqrt(least)


def _medians(colours: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    medians = np.zeros((count, colours.shape[1]))
    for number in np.unique(groups):
        medians[number] = np.median(colours[groups == number], axis=0)
    return medians, np.bincount(groups, minlength=count) / len(groups)
