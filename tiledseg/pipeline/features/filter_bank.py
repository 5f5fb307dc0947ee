"""The built-in features: colour, texture and curvature at several scales."""

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.pyramid import FeaturePyramid, strided_pyramid
from tiledseg.algorithms.features.scales import Scales
from tiledseg.box import Triple
from tiledseg.io.block import Block
from tiledseg.pipeline.features.base import FeatureExtractor
from tiledseg.pipeline.features.network import Network


class FilterBank(FeatureExtractor):
    """The `FeatureExtractor` of `feature_pyramid`."""

    is_local = True
    starts_with_colour = True

    def __init__(self, scales: Scales, network: Network | None = None) -> None:
        self.network = network
        self.halo = scales.halo
        self.stride = scales.levels[-1].stride
        self._scales = scales

    def spec(self) -> str:
        """Name any network. An index records the scales on their own."""
        return f"pretrained {self.network.digest}" if self.network else "built-in"

    def pyramid(self, block: Block, mix: ChannelMix, step: Triple = (1, 1, 1)) -> FeaturePyramid:
        """Compute the features of a window."""
        return strided_pyramid(block.pixels, mix, block.valid, self._scales, step)
