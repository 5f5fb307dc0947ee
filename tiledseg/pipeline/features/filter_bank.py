"""The built-in features: colour, texture and curvature at several scales."""

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.features import FeaturePyramid, feature_pyramid
from tiledseg.algorithms.scales import Scales
from tiledseg.io.block import Block
from tiledseg.pipeline.features.base import FeatureExtractor


class FilterBank(FeatureExtractor):
    """The `FeatureExtractor` of `feature_pyramid`."""

    is_local = starts_with_colour = True

    def __init__(self, scales: Scales) -> None:
        self._scales, self.halo, self.stride = scales, scales.halo, scales.levels[-1].stride

    def spec(self) -> str:
        """Return a constant, since an index records the scales on their own."""
        return "built-in"

    def pyramid(self, block: Block, mix: ChannelMix) -> FeaturePyramid:
        """Compute the features of a window."""
        return feature_pyramid(mix(block.pixels), block.valid, self._scales)
