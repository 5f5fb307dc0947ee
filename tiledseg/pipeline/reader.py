"""Reading a chunk with its halo, and computing its features."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiledseg.algorithms.channels import ChannelMix, planar
from tiledseg.algorithms.features import FeatureLevel, FeaturePyramid, feature_pyramid
from tiledseg.algorithms.scales import Scales
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.errors import InputError
from tiledseg.io.block import Block
from tiledseg.io.image import Image


@dataclass(frozen=True)
class TileFeatures:
    """Your own features, in place of the built-in bank.

    Attributes
    ----------
    function : callable
        Maps stored values of shape ``(channels, [z,] y, x)`` to ``(features, [z,] y, x)``.
    halo : int
        How many pixels away a value can still affect a feature.
    """

    function: Callable[[np.ndarray], np.ndarray]
    halo: int


@dataclass(frozen=True)
class Reader:
    """An image with the chunks, halo and features of its index.

    Attributes
    ----------
    image : Image
    scales : Scales
    chunks : Tiling
    features : TileFeatures, Image or None
        The user's own, as a function or ready-made; None for the built-in bank.
    """

    image: Image
    scales: Scales
    chunks: Tiling
    features: TileFeatures | Image | None = None

    @classmethod
    def of(cls, image: Image, features: TileFeatures | Image | None = None) -> "Reader":
        """Choose the scales and the chunks for `image`."""
        shape = image.grid.shape
        if isinstance(features, Image) and features.grid.shape != shape:
            raise InputError(
                f"the features cover {features.grid.spatial_shape}, "
                f"but the image is {image.grid.spatial_shape}"
            )
        scales = Scales.fit(shape, image.grid.spacing)
        return cls(image, scales, Tiling(shape, scales.chunk(shape)), features)

    @cached_property
    def halo(self) -> Triple:
        """Pixels read around a chunk."""
        extra = self.features.halo if isinstance(self.features, TileFeatures) else 0
        return triple(np.maximum(self.scales.halo, extra))

    @property
    def groups(self) -> Tiling:
        """Chunks whose features are computed together, to share their halos."""
        # Only the built-in bank is known to give the same bits in any window.
        factor = 1 if self.features is not None else (1, 2, 2)
        return Tiling(self.chunks.shape, triple(np.multiply(self.chunks.cell, factor)))

    @property
    def images(self) -> list[Image]:
        """The image, and the ready-made features if any."""
        return [self.image, self.features] if isinstance(self.features, Image) else [self.image]

    @property
    def locations(self) -> list[str]:
        """The files that are read."""
        return [image.handle.location for image in self.images if image.handle.location]

    def with_images(self, images: list[Image]) -> "Reader":
        """Return this reader on other copies of `images`."""
        features = images[1] if len(images) > 1 else self.features
        return dataclasses.replace(self, image=images[0], features=features)

    def window(self, box: Box) -> Box:
        """Return `box` with its halo."""
        return self.chunks.clip(box.grown(self.halo))

    def read(self, box: Box) -> Block:
        """Read `box` with its halo. Ready-made features follow the image's channels."""
        window = self.window(box)
        blocks = [image.read(window) for image in self.images]
        if len(blocks) == 1:  # Interleaved channels are pulled apart once, not for every chunk.
            return Block(window, planar(blocks[0].pixels), blocks[0].valid)
        masks = [block.valid for block in blocks if block.valid is not None]
        pixels = np.concatenate([block.pixels for block in blocks], dtype=np.float32)
        return Block(window, pixels, np.logical_and.reduce(masks) if masks else None)

    def picture(self, block: Block) -> np.ndarray:
        """Return the image's own channels."""
        return block.pixels[: len(self.image.channels)]

    def pyramid(self, block: Block, mix: ChannelMix) -> FeaturePyramid:
        """Compute the features of a chunk's window."""
        if self.features is None:
            return feature_pyramid(mix(block.pixels), block.valid, self.scales)
        if isinstance(self.features, Image):
            planes = block.pixels[len(self.image.channels) :]
        else:
            shape = block.box.shape[-self.image.grid.ndim :]
            planes = np.asarray(self.features.function(block.pixels.reshape(-1, *shape).copy()))
            if planes.shape[1:] != shape or not len(planes):
                raise InputError(
                    f"the feature function returned shape {planes.shape} for a tile of {shape}; "
                    "it must put the features first, and keep the tile's shape"
                )
        planes = np.nan_to_num(planes.astype(np.float32), posinf=0, neginf=0)
        return [FeatureLevel((1, 1, 1), list(planes.reshape(-1, *block.box.shape)))]
