"""An image with the fixed grid of chunks, the halo and the features of its index."""

import copy
import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property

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
        features: object = None,
        stride: int | Triple | None = None,
        scales: Scales | None = None,
        chunk: Triple | None = None,
    ) -> "ChunkedImage":
        """Choose the stride, the scales and the chunk shape for `image`, unless they are given."""
        shape = image.grid.shape
        scales = scales or Scales.fit(shape, image.grid.spacing)
        extractor = extractor_for(features, image, scales)
        if not isinstance(stride, tuple):
            if stride is None and not extractor.starts_with_colour:
                stride = 1  # A user's own features get no detail, so their index must hold it.
            stride = scales.stride(shape, stride)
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
        if not self.features.is_local:
            return self.chunks
        is_small = self.chunks.shape[0] == 1 and min(self.step[1:]) >= 4
        factor = (1, 4, 4) if is_small else (1, 2, 2)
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
        window = self.window(box)
        if not self.features.inputs:
            return _read_planar(self.image, window)
        blocks = [image.read(window) for image in self.images]
        masks = [block.valid for block in blocks if block.valid is not None]
        pixels = np.concatenate([block.pixels for block in blocks], dtype=np.float32)
        return Block(window, pixels, np.all(masks, axis=0) if masks else None)

    def picture(self, block: Block) -> np.ndarray:
        """Return the image's own channels of a block."""
        return block.pixels[: len(self.image.channels)]


def _read_planar(image: Image, window: Box) -> Block:
    """Pull the channels apart once, in bands of whole stored blocks that are still in cache."""
    block_rows, _ = reader_of(image).block_shape
    rows = math.ceil(_BAND_ROWS / block_rows) * block_rows
    depth, _, width = image.grid.whole_shape
    bands = Tiling(image.grid.whole_shape, (depth, rows, width))
    corner = image.grid.corner
    pixels = np.empty((len(image.channels), *window.shape), image.read_dtype)
    valid = None
    for band in bands.cells_in(window.shifted(corner)):
        block = image.read(band.shifted([-start for start in corner]) & window)
        place = block.box.within(window)
        copy_planar(block.pixels, pixels[place.index])
        if block.valid is not None:
            if valid is None:
                valid = np.ones(window.shape, np.bool_)
            valid[place.slices] = block.valid
    return Block(window, pixels, valid)
