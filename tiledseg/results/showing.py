"""A result as a notebook shows it."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image as Pillow

from tiledseg.box import Box
from tiledseg.classes import LabelClass
from tiledseg.io.extras import require
from tiledseg.io.image import Image, reduced
from tiledseg.io.outputs.pictures import as_rgb, ranges_of, shown_channels, tinted
from tiledseg.io.outputs.report.of_image import size_of
from tiledseg.io.outputs.report.page import data_url

if TYPE_CHECKING:
    import dask.array
    from matplotlib.axes import Axes

MOST_SHOWN_PIXELS = 2**24
"""Showing a result computes nothing if a frame has more, since a notebook does that unasked."""

_LONGEST_SIDE = 1024
_MOST_NAMES = 12


def names_of(classes: Sequence[LabelClass]) -> str:
    """Return the names of the first few."""
    names = [entry.name for entry in classes[:_MOST_NAMES]]
    if len(classes) > _MOST_NAMES:
        names.append("...")
    return ", ".join(names)


def summary_of(image: Image) -> str:
    """Return an image's size in words."""
    frames = f"{len(image.times):,} frames of " if image.times else ""
    return frames + size_of(image.grid)


def overlay(
    image: Image, pyramid: Sequence["dask.array.Array"], classes: Sequence[LabelClass]
) -> Pillow.Image:
    """Draw the labels over the middle plane of the last frame."""
    level = next(n for n, labels in enumerate(pyramid) if max(labels.shape[-2:]) <= _LONGEST_SIDE)
    small = reduced(image.at_time(max(image.times or [image.time])), 2**level)
    depth, height, width = small.grid.shape
    pixels = shown_channels(small, Box((depth // 2, 0, 0), (depth // 2 + 1, height, width)))
    labels = pyramid[level][-1] if image.times else pyramid[level]
    labels = labels[depth // 2] if image.grid.ndim == 3 else labels
    plain = Pillow.fromarray(as_rgb(pixels, ranges_of(pixels, image)))
    return tinted(plain, np.asarray(labels), classes)


def as_html(title: str, classes: Sequence[LabelClass], picture: Pillow.Image | None) -> str:
    """Return a title, a legend and any picture. All names stay text."""
    legend = " ".join(
        f'<span style="color: {entry.hex_colour}">■</span>&nbsp;{html.escape(entry.name)}'
        for entry in classes
    )
    shown = "Call <code>plot()</code> to label it and see it."
    if picture:
        shown = f'<img src="{data_url(picture)}" style="max-width: 480px" alt="The labels">'
    return f"<p><b>{html.escape(title)}</b><br>{legend}</p><p>{shown}</p>"


def plotted(
    picture: Pillow.Image, image: Image, classes: Sequence[LabelClass], axes: "Axes | None"
) -> "Axes":
    """Show a picture in the working grid's pixels, with a legend."""
    pyplot = require("matplotlib.pyplot", "examples", "plot()")
    axes = axes or pyplot.subplots()[1]
    _, height, width = image.grid.shape
    axes.imshow(picture, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    painted = [entry for entry in classes if entry.counts_in_percentages]
    swatches = [pyplot.Rectangle((0, 0), 1, 1, color=entry.hex_colour) for entry in painted]
    axes.legend(swatches, [entry.name.replace("$", r"\$") for entry in painted])
    return axes
