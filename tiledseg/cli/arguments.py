"""From parsed arguments to the library's keywords."""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

from tiledseg import ResultOptions
from tiledseg.io.options import ImageOptions
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.jobs.preflight import index_settings
from tiledseg.quantities import other_outputs


def image_options(arguments: Namespace) -> Any:
    """Return the `ImageOptions` that were given."""
    return _given(arguments, ImageOptions.__annotations__)


def scribble_options(arguments: Namespace) -> Any:
    """Return the `ScribbleOptions` that were given."""
    return _given(arguments, ScribbleOptions.__annotations__)


def result_options(arguments: Namespace) -> Any:
    """Return the `ResultOptions` that were given."""
    return _given(arguments, ResultOptions.__annotations__)


def output_options(arguments: Namespace) -> Any:
    """Return the outputs besides the labels, and what goes with them."""
    return _given(arguments, (*other_outputs(), "split", "sharded"))


def exposure_options(arguments: Namespace) -> Any:
    """Return ``adapt``, if it was given."""
    return _given(arguments, ("adapt",))


def settings_for_index(arguments: Namespace) -> dict[str, Any]:
    """Return the delta, stride and features, checked against any mode and solver."""
    given = arguments.delta, arguments.stride, arguments.features
    return index_settings(*given, **_given(arguments, ("mode", "solver")))


def _given(arguments: Namespace, names: Collection[str]) -> dict[str, Any]:
    return {k: v for k, v in vars(arguments).items() if k in names and v is not None}
