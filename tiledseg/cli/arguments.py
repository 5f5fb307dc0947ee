"""From parsed arguments to the library's keywords."""

from argparse import Namespace
from typing import Any

from tiledseg.io.options import ImageOptions
from tiledseg.io.scribbles.base import ScribbleOptions


def image_options(arguments: Namespace) -> Any:
    """Return the `ImageOptions` that were given."""
    return _given(arguments, ImageOptions)


def scribble_options(arguments: Namespace) -> Any:
    """Return the `ScribbleOptions` that were given."""
    return _given(arguments, ScribbleOptions)


def _given(arguments: Namespace, kind: type) -> dict[str, Any]:
    return {k: v for k, v in vars(arguments).items() if k in kind.__annotations__ and v is not None}
