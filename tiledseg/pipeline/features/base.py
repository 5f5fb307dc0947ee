"""What an index needs from a bank of features."""

from typing import Protocol

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.pyramid import FeaturePyramid
from tiledseg.box import Triple
from tiledseg.io.block import Block
from tiledseg.io.image import Image
from tiledseg.pipeline.features.network import Network


class FeatureExtractor(Protocol):
    """Computes the features of a window. A bank inherits the defaults below.

    Attributes
    ----------
    halo : tuple of int
        Pixels around a chunk that its features depend on.
    stride : tuple of int
        A window must start on a multiple of this.
    bytes_per_pixel : int
        Memory that a window's features take.
    is_local : bool
        Whether a pixel's features are the same bits in any window that holds its halo. Chunks can
        then share the work on their halos, and a uniform chunk needs only one pixel's.
    starts_with_colour : bool
        Whether the first features are the pixel's own colour, in `ChannelMix`'s units. Only then
        does labelling add detail from the pixels.
    inputs : tuple of Image
        Other arrays that it reads. In a block, their channels follow the image's.
    network : Network or None
        A pretrained network, whose tokens are used beside these features.
    """

    halo: Triple = (0, 0, 0)
    stride: Triple = (1, 1, 1)
    bytes_per_pixel: int = 80
    is_local: bool = False
    starts_with_colour: bool = False
    inputs: tuple[Image, ...] = ()
    network: Network | None = None

    def spec(self) -> str:
        """Return the text by which an index knows that it was built with these features."""

    def pyramid(self, block: Block, mix: ChannelMix, step: Triple = (1, 1, 1)) -> FeaturePyramid:
        """Compute the features of a window on the grid of every `step`, which divides `stride`."""

    def checksum(self, block: Block) -> str:
        """Return a hash that changes whenever the window's features would."""
        return block.checksum()
