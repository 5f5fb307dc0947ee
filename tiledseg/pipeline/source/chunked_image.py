"""An image with the fixed grid of chunks, the halo and the features of its index."""

import copy
import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.algorithms.features.channels import ChannelMix, copy_planar
from tiledseg.algorithms.features.scales import Scales
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, reader_of
from tiledseg.pipeline.features.base import FeatureExtractor
from tiledseg.pipeline.features.choice import extractor_for

_BAND_ROWS = 512


@dataclass(frozen=True)
class ChunkedImage:
    """Reads chunks with their halo. `stride` is the pixels between ids along each axis.

    `exposure` takes the values to those of the image or frame that a pilot was fitted to.
    """

    image: Image
    scales: Scales
    chunks: Tiling
    features: FeatureExtractor
    stride: Triple
    exposure: Exposure | None = None

    @classmethod
    def of(
        cls,
        image: Image,
        features: Any = None,
        stride: int | Triple | None = None,
        scales: Scales | None = None,
        chunk: Triple | None = None,
    ) -> "ChunkedImage":
        """Choose the stride, the scales and the chunk shape for `image`, unless they are given."""
        shape = image.grid.shape
        scales = scales or Scales.fit(shape, image.grid.spacing)
        extractor = extractor_for(features, image, scales)
        if not isinstance(stride, tuple):
            # A user's own features get no detail added, so their index must hold it.
            stride = scales.stride(shape, stride or (None if extractor.starts_with_colour else 1))
        chunks = Tiling(shape, chunk or scales.chunk(shape, stride))
        return cls(image, scales, chunks, extractor, stride)

    @cached_property
    def halo(self) -> Triple:
        """Pixels read around a chunk, for its features and for smoothing."""
        return triple(np.maximum(self.scales.halo, self.features.halo))

    @cached_property
    def step(self) -> Triple:
        """The grid on which features are embedded: the coarsest with every id and window start."""
        return triple(np.gcd(self.stride, self.features.stride))

    @property
    def groups(self) -> Tiling:
        """Chunks whose features are computed together, to share their halos."""
        is_small = self.chunks.shape[0] == 1 and min(self.step[1:]) >= 4
        factor = ((1, 4, 4) if is_small else (1, 2, 2)) if self.features.is_local else 1
        return Tiling(self.chunks.shape, triple(np.multiply(self.chunks.cell, factor)))

    @property
    def images(self) -> list[Image]:
        """The image, and any arrays that the features read."""
        return [self.image, *self.features.inputs]

    @property
    def locations(self) -> list[str]:
        """The files that are read."""
        return [location for image in self.images for location in image.files]

    def stamp(self) -> str:
        """Return a hash that changes whenever one of those files is written. It reads no pixel."""
        return digest([storage.stamp(location) for location in self.locations])

    def with_images(self, images: list[Image]) -> "ChunkedImage":
        """Return this with other copies of `images`."""
        features = copy.copy(self.features)
        features.inputs = tuple(images[1:])
        return dataclasses.replace(self, image=images[0], features=features)

    def own_mix(self, mix: ChannelMix) -> ChannelMix:
        """Return a pilot's mix as it applies to this image's stored values."""
        return self.exposure.into(mix) if self.exposure else mix

    def window(self, box: Box) -> Box:
        """Return `box` with its halo."""
        return self.chunks.clip(box.grown(self.halo))

    def read(self, box: Box) -> Block:
        """Read `box` with its halo."""
        window, image = self.window(box), self.image
        if len(self.images) > 1:
            blocks = [one.read(window) for one in self.images]
            masks = [block.valid for block in blocks if block.valid is not None]
            pixels = np.concatenate([block.pixels for block in blocks], dtype=np.float32)
            return Block(window, pixels, np.logical_and.reduce(masks) if masks else None)
        # Channels are pulled apart once, in bands of whole stored blocks that are still in cache.
        pixels, valid = np.empty((len(image.channels), *window.shape), image.read_dtype), None
        rows = -(-_BAND_ROWS // reader_of(image).block_shape[0]) * reader_of(image).block_shape[0]
        grid = image.grid
        for band in Tiling(
            grid.whole_shape, (grid.whole_shape[0], rows, grid.whole_shape[2])
        ).cells_in(window.shifted(grid.corner)):
            part = image.read(band.within(Box(grid.corner, grid.corner)) & window)
            copy_planar(part.pixels, pixels[part.box.within(window).index])
            if part.valid is not None:
                valid = np.ones(window.shape, np.bool_) if valid is None else valid
                valid[part.box.within(window).slices] = part.valid
        return Block(window, pixels, valid)

    def picture(self, block: Block) -> np.ndarray:
        """Return the image's own channels of a block."""
        return block.pixels[: len(self.image.channels)]
