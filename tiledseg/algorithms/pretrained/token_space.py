"""What a pilot fixes for a network: what it is shown, and what is kept of its tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix, principal_axes

COMPONENTS = 48

_STEPS_PER_DEVIATION = 24
_BLANK_PATCH = 8
_BLANK_TOLERANCE = 0.03  # Of the range from black to white.


def fit_display(mix: ChannelMix, samples: np.ndarray) -> np.ndarray:
    """Return the ``(3, channels + 1)`` affine map from stored values to red, green and blue.

    Colour keeps its hues, and grey stays grey. Of over three channels, the first three principal
    components of `samples`, which is ``(channels, n)``, are shown.
    """
    count = len(samples)
    low, high = mix.low, mix.high
    if mix.is_colour:
        low, high = np.full(3, low.min()), np.full(3, high.max())
    scaling = np.c_[np.diag(1 / (high - low)), -low / (high - low)]
    if count <= 3:
        return scaling[np.arange(3) % count]
    axes = mix.matrix[np.arange(3) % len(mix.matrix)] @ scaling
    least, most = np.quantile(axes[:, :-1] @ samples + axes[:, -1:], [0.002, 0.998], axis=1)
    axes[:, -1] -= least
    return axes / np.maximum(most - least, 1e-3 * np.max(most - least) + 1e-30)[:, None]


def as_picture(
    display: np.ndarray, pixels: np.ndarray, valid: np.ndarray | None, shape: Sequence[int]
) -> np.ndarray:
    """Return ``(channels, y, x)`` as 8-bit ``(3, *shape)``, mirrored to fill that shape."""
    picture = np.zeros((3, *pixels.shape[1:]), np.float32) + display[:, -1:, None].astype("f4")
    with np.errstate(invalid="ignore", over="ignore"):  # Pixels without data may be anything.
        for plane, weights in zip(pixels, display.T.astype(np.float32), strict=False):
            picture += weights[:, None, None] * plane.astype(np.float32)
    if valid is not None:
        picture[:, ~valid] = picture[:, valid].mean(axis=1, keepdims=True) if valid.any() else 0
    picture = np.rint(255 * picture.clip(0, 1)).astype(np.uint8)
    missing = np.subtract(shape, picture.shape[1:])
    return np.pad(picture, [(0, 0), *((0, count) for count in missing)], "symmetric")


def is_blank(picture: np.ndarray, colour: np.ndarray) -> bool:
    """Return whether every small patch of a picture has one colour, as open glass has."""
    _, height, width = picture.shape
    patches = picture.reshape(3, height // _BLANK_PATCH, _BLANK_PATCH, width).mean(axis=2)
    patches = patches.reshape(3, -1, _BLANK_PATCH).mean(axis=2)
    return bool(np.abs(patches - colour[:, None]).max() < 255 * _BLANK_TOLERANCE)


@dataclass(frozen=True)
class TokenSpace:
    """The principal components of a network's tokens on one image or cohort.

    Attributes
    ----------
    display : ndarray of shape (3, channels + 1)
        See `fit_display`.
    mean : ndarray of shape (features,)
    axes : ndarray of shape (components, features)
        Each gives a component of unit variance.
    variances : ndarray of shape (components,)
    blank_colours : ndarray of shape (blanks, 3)
        A blank window of one of these colours is not run through the network.
    blank_tokens : ndarray of int8, shape (blanks, components, y, x)
        What it gets instead: the tokens of a real one.
    """

    display: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    blank_colours: np.ndarray
    blank_tokens: np.ndarray

    @classmethod
    def fit(
        cls,
        display: np.ndarray,
        windows: Sequence[np.ndarray],
        blanks: Sequence[tuple[np.ndarray, np.ndarray]],
    ) -> "TokenSpace":
        """Fit to windows of tokens ``(features, y, x)``, and to blank ones with their colours."""
        sampled = [*windows, *(tokens[:, ::3, ::3] for _, tokens in blanks)]
        rows = [tokens.reshape(len(tokens), -1).T for tokens in sampled]
        points = np.concatenate(rows, dtype=np.float32)
        # A convolutional network's stages differ widely in their scale.
        deviations = points.std(axis=0)
        deviations += 0.1 * np.median(deviations) + 1e-6
        variances, axes = principal_axes(points / deviations)
        variances, axes = variances[:COMPONENTS], axes[:COMPONENTS]
        variances = variances + 1e-4 * variances[0] + 1e-12
        axes = (axes / deviations / np.sqrt(variances)[:, None]).astype(np.float32)
        nothing = np.empty((0, len(axes), 1, 1), np.int8)
        space = cls(display, points.mean(axis=0), axes, variances, np.empty((0, 3)), nothing)
        if not blanks:
            return space
        height, width = np.min([tokens.shape[1:] for _, tokens in blanks], axis=0)
        projected = [space.project(tokens[:, :height, :width]) for _, tokens in blanks]
        colours = [colour for colour, _ in blanks]
        return replace(space, blank_colours=np.array(colours), blank_tokens=np.array(projected))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TokenSpace":
        """Undo `arrays`."""
        return cls(*(arrays[f"token_{field.name}"] for field in fields(cls)))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by its stored names."""
        return {f"token_{name}": array for name, array in vars(self).items()}

    def project(self, tokens: np.ndarray) -> np.ndarray:
        """Return a window's ``(features, y, x)`` as int8 ``(components, y, x)``."""
        # Not BLAS, whose bits depend on its number of threads.
        centred = tokens.astype(np.float32) - self.mean[:, None, None]
        steps = np.einsum("cf,fyx->cyx", self.axes, centred) * _STEPS_PER_DEVIATION
        return np.rint(steps).clip(-127, 127).astype(np.int8)

    def blank_number(self, picture: np.ndarray) -> int | None:
        """Return which blank a picture is, if any."""
        for number, colour in enumerate(self.blank_colours):
            if is_blank(picture, colour):
                return number
        return None

    def blank(self, number: int, shape: Sequence[int]) -> np.ndarray:
        """Return a blank's tokens for a window of ``(y, x)`` cells."""
        tokens = self.blank_tokens[number]
        for axis, size in enumerate(shape, 1):
            tokens = tokens.take(np.arange(size), axis, mode="wrap")
        return tokens

    @property
    def weights(self) -> np.ndarray:
        """Scale stored components halfway to equal variance, and to a total variance of 1."""
        deviations = self.variances**0.25
        return (deviations / np.linalg.norm(deviations) / _STEPS_PER_DEVIATION).astype(np.float32)
