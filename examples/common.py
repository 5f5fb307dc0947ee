"""What the examples share: their pictures, their strokes, and where figures go.

The pictures come with scikit-image, and are in the public domain or CC0. The strokes in
``strokes/`` are model-labelled.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

import tiledseg
from tiledseg.box import Box
from tiledseg.classes import LabelClass, colour_table

STROKES = Path(__file__).parent / "strokes"
_PICTURES = {"tissue": "immunohistochemistry"}


def command_line(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that knows ``--out``."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    return parser


def load(name: str) -> tuple[np.ndarray, np.ndarray, tuple[LabelClass, ...]]:
    """Return a picture, its strokes as a mask, and their classes."""
    picture = getattr(skimage.data, _PICTURES.get(name, name))()
    strokes = tiledseg.read_strokes(STROKES / f"{name}.geojson", tiledseg.open_image(picture))
    mask = strokes.read(Box.of_shape((1, *picture.shape[:2])))[0]
    return picture, mask, strokes.classes


def panels(titles: list[str], aspect: float = 1.0) -> tuple[Figure, list[Axes]]:
    """Return a row of bare panels, each `aspect` times as wide as it is high."""
    width = min(12 / len(titles), 4.5)
    figure = Figure((width * len(titles), width / aspect + 0.4), dpi=90, layout="constrained")
    axes = list(figure.subplots(1, len(titles)))
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, fontsize=11)
        panel.set_axis_off()
    return figure, axes


def show_labels(
    panel: Axes,
    picture: np.ndarray,
    labels: np.ndarray,
    classes: tuple[LabelClass, ...],
    opacity: float = 0.5,
) -> None:
    """Tint a picture by class."""
    panel.imshow(picture, cmap="gray")
    panel.imshow(np.dstack([colour_table(classes)[labels] / 255, opacity * (labels > 0)]))


def show_strokes(
    panel: Axes, picture: np.ndarray, mask: np.ndarray, classes: tuple[LabelClass, ...]
) -> None:
    """Draw strokes wide enough to see."""
    show_labels(panel, picture, ndimage.maximum_filter(mask, 5), classes, opacity=1)


def save(figure: Figure, path: Path) -> None:
    """Write a figure, and say where."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"Wrote {path}")
