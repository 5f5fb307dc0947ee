"""A user's own features, as a function or as a ready-made array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.pyramid import FeatureLevel, FeaturePyramid
from tiledseg.box import Box, Triple
from tiledseg.errors import InputError
from tiledseg.io.block import Block
from tiledseg.io.hashing import checksum
from tiledseg.io.image import Image, open_image
from tiledseg.pipeline.features.base import FeatureExtractor

_TEST_PATTERN_SIDE = 64


@dataclass(frozen=True)
class TileFeatures:
    """Your own features, in place of the built-in bank.

    Attributes
    ----------
    function : callable
        Maps stored values of shape ``(channels, [z,] y, x)`` to ``(features, [z,] y, x)``.
    halo : int
        How many pixels away a value can still affect a feature.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> features = tiledseg.TileFeatures(np.sqrt, halo=0)
    >>> tiledseg.segment(image, scribbles, features=features).labels[0, [10, 50]].compute().tolist()
    [1, 2]
    """

    function: Callable[[np.ndarray], np.ndarray]
    halo: int

    def __post_init__(self) -> None:
        if not (isinstance(self.halo, int | np.integer) and self.halo >= 0):
            raise InputError(f"`halo=` must be a whole number of pixels, not {self.halo!r}")


class FunctionFeatures(FeatureExtractor):
    """The `FeatureExtractor` of `TileFeatures`."""

    def __init__(self, given: TileFeatures, image: Image) -> None:
        self.halo = (given.halo,) * 3
        self._function = given.function
        self._ndim = image.grid.ndim
        # An index holds no code, so a function is known by what it makes of a test pattern.
        box = Box.of_shape(image.grid.shape) & Box.of_shape((_TEST_PATTERN_SIDE,) * 3)
        pattern = np.random.default_rng(0).integers(0, 128, (len(image.channels), *box.shape))
        self._count: int | None = None
        planes = self._planes(Block(box, pattern.astype(image.read_dtype)))
        self._count = len(planes)
        self._spec = f"function {checksum(*planes)} with halo {given.halo}"

    def spec(self) -> str:
        """Return a hash of the function's output on a test pattern."""
        return self._spec

    def pyramid(self, block: Block, mix: ChannelMix, step: Triple = (1, 1, 1)) -> FeaturePyramid:
        """Run the function on a window."""
        return [FeatureLevel((1, 1, 1), list(self._planes(block)))]

    def checksum(self, block: Block) -> str:
        """Hash the function's output too, since it may differ only on values that the image has."""
        return f"{block.checksum()} {checksum(self._planes(block))}"

    def _planes(self, block: Block) -> np.ndarray:
        if block.features is None:
            shape = block.box.shape[-self._ndim :]
            planes = np.asarray(self._function(block.pixels.reshape(-1, *shape).copy()))
            has_shape = planes.shape[1:] == shape and len(planes) > 0
            if not has_shape or self._count not in (None, len(planes)):
                raise InputError(
                    f"the feature function returned shape {planes.shape} for a tile of {shape}; it "
                    "must put the features first, as many for every tile, and keep the tile's shape"
                )
            block.features = _finite(planes).reshape(-1, *block.box.shape)
        return block.features


class ArrayFeatures(FeatureExtractor):
    """The `FeatureExtractor` of an array of shape ``(features, [z,] y, x)``."""

    def __init__(self, array: object, image: Image) -> None:
        axes = None if isinstance(array, Image) else "c" + "zyx"[-image.grid.ndim :]
        features = open_image(array, axes=axes)
        self.inputs = (features,)
        if features.grid.shape != image.grid.shape:
            raise InputError(
                f"the features cover {features.grid.spatial_shape}, "
                f"but the image is {image.grid.spatial_shape}"
            )

    def spec(self) -> str:
        """Return the number of features. Their values are checked with the image's."""
        return f"array of {len(self.inputs[0].channels)}"

    def pyramid(self, block: Block, mix: ChannelMix, step: Triple = (1, 1, 1)) -> FeaturePyramid:
        """Return the channels that follow the image's."""
        planes = block.pixels[-len(self.inputs[0].channels) :]
        return [FeatureLevel((1, 1, 1), list(_finite(planes)))]


def _finite(planes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(planes.astype(np.float32), posinf=0, neginf=0)
