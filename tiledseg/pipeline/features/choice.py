"""From the ``features`` argument to a `FeatureExtractor`."""

from tiledseg.algorithms.features.scales import Scales
from tiledseg.errors import InputError
from tiledseg.io.image import Image
from tiledseg.pipeline.features.base import FeatureExtractor
from tiledseg.pipeline.features.custom import ArrayFeatures, FunctionFeatures, TileFeatures
from tiledseg.pipeline.features.filter_bank import FilterBank
from tiledseg.pipeline.features.network import Network


def resolve_features(features: object) -> object:
    """Return the `Network` for ``pretrained[:NAME]``, and anything else as it is."""
    if isinstance(features, str) and features.partition(":")[0] == "pretrained":
        return Network.named(features.partition(":")[2] or "dinov2")
    return features


def network_for(features: object) -> Network | None:
    """Return the network of a model's or a command's `features`, which may be nothing else."""
    network = resolve_features(features)
    if not isinstance(network, Network | None):
        raise InputError("`features=` must be pretrained or pretrained:NAME here")
    return network


def extractor_for(features: object, image: Image, scales: Scales) -> FeatureExtractor:
    """Return the built-in bank, with any network; or else the user's function or array."""
    features = resolve_features(features)
    if features is None or isinstance(features, Network):
        return FilterBank(scales, features)
    if isinstance(features, TileFeatures):
        return FunctionFeatures(features, image)
    return ArrayFeatures(features, image)
