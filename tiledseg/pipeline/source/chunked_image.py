"""An image with the fixed grid of chunks, the halo and the features of its index."""

import copy
import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiledseg.algorithms.channels import planar
from tiledseg.algorithms.scales import Scales
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.pipeline.features.base import FeatureExtractor
from tiledseg.pipeline.features.choice import extractor_for


@dataclass(frozen=True)
class ChunkedImage:
    """Reads chunks with their halo."""

    image: Image
    scales: Scales
    chunks: Tiling
    features: FeatureExtractor

    @classmethod
    def of(
        cls,
        image: Image,
        features: Any = None,
        scales: Scales | None = None,
        chunk: Triple | None = None,
    ) -> "ChunkedImage":
        """Choose the scales and the chunk shape for `image`, unless they are given."""
        shape = image.grid.shape
        scales = scales or Scales.fit(shape, image.grid.spacing)
        chunks = Tiling(shape, chunk or scales.chunk(shape))
        return cls(image, scales, chunks, extractor_for(features, image, scales))

    @cached_property
    def halo(self) -> Triple:
        """Pixels read around a chunk, for its features and for smoothing."""
        return triple(np.maximum(self.scales.halo, self.features.halo))

    @property
    def groups(self) -> Tiling:
        """Chunks whose features are computed together, to share their halos."""
        factor = (1, 2, 2) if self.features.is_local else 1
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

    def window(self, box: Box) -> Box:
        """Return `box` with its halo."""
        return self.chunks.clip(box.grown(self.halo))

    def read(self, box: Box) -> Block:
        """Read `box` with its halo."""
        window = self.window(box)
        blocks = [image.read(window) for image in self.images]
        if len(blocks) == 1:  # Interleaved channels are pulled apart once, not for every chunk.
            return Block(window, planar(blocks[0].pixels), blocks[0].valid)
        masks = [block.valid for block in blocks if block.valid is not None]
        pixels = np.concatenate([block.pixels for block in blocks], dtype=np.float32)
        return Block(window, pixels, np.logical_and.reduce(masks) if masks else None)

    def picture(self, block: Block) -> np.ndarray:
        """Return the image's own channels of a block."""
        return block.pixels[: len(self.image.channels)]
