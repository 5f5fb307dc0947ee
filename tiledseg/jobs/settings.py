"""Settling the options that depend on each other."""

from tiledseg.errors import InputError
from tiledseg.options.groups import Options
from tiledseg.pipeline.features.choice import network_for, resolve_features
from tiledseg.pipeline.features.network import Network


def resolved(options: Options, is_text: bool = False) -> Options:
    """Return the options with any network found, and with the stride that the solver needs.

    Features that were typed, and so `is_text`, can only be a network.
    """
    features = network_for(options.features) if is_text else resolve_features(options.features)
    if isinstance(features, Network) and (options.mode, options.solver) != ("classes", "guided"):
        raise InputError("pretrained `features=` are used only by the default mode and solver")
    stride = options.stride
    if stride is None and options.solver == "published":
        stride = 1  # The papers' method gives every pixel a representative.
    return options.updated(features=features, stride=stride)
