"""From the ``features`` argument to a `FeatureExtractor`."""

from typing import Any

from tiledseg.algorithms.scales import Scales
from tiledseg.io.image import Image
from tiledseg.pipeline.features.base import FeatureExtractor
from tiledseg.pipeline.features.custom import ArrayFeatures, FunctionFeatures, TileFeatures
from tiledseg.pipeline.features.filter_bank import FilterBank


def extractor_for(features: Any, image: Image, scales: Scales) -> FeatureExtractor:
    """Return the built-in bank for None, and otherwise the user's function or array."""
    if features is None:
        return FilterBank(scales)
    if isinstance(features, TileFeatures):
        return FunctionFeatures(features, image)
    return ArrayFeatures(features, image)
