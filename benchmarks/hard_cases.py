"""Glass, padding, volumes and many bands."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

import tiledseg
from benchmarks.cases import DATA, SKIN, load_cases, mean_iou
from benchmarks.report import print_table

_PADDED_SHARE = 0.98


def open_glass_as_tissue() -> float:
    """Return the open glass that is labelled as tissue on the skin slide, over the tissue's area.

    Open glass is bright and grey, at least 3 pixels from anything else, and reaches the border.
    """
    result = tiledseg.segment(*SKIN)
    picture = tifffile.imread(SKIN[0])
    glass = next(entry.value for entry in result.classes if entry.name == "Glass")
    bright = ndimage.binary_erosion(picture.min(axis=2) > 225, iterations=3, border_value=1)
    border = np.pad(np.zeros(np.subtract(bright.shape, 2), bool), 1, constant_values=True)
    is_open = ndimage.binary_propagation(border & bright, mask=bright)
    tissue = result.labels.compute() != glass
    return float((tissue & is_open).sum() / (tissue & ~is_open).sum())


def padding_changes() -> list[float]:
    """Return the change in each histology case's mean IoU when it lies on a field of glass."""
    changes = []
    rng = np.random.default_rng(0)
    for case in (case for case in load_cases("classes") if case.set.startswith("histo")):
        shape = np.ceil(np.divide(case.truth.shape, np.sqrt(1 - _PADDED_SHARE))).astype(int)
        place = tuple(
            slice(a // 3, a // 3 + b) for a, b in zip(shape, case.truth.shape, strict=True)
        )
        slide = rng.integers(240, 245, (*shape, 3), np.uint8)
        mask = np.zeros(shape, np.uint8)
        slide[place], mask[place] = case.image, case.scribbles
        plain = tiledseg.segment(case.image, case.scribbles).labels.compute()
        padded = tiledseg.segment(slide, mask).labels[place].compute()
        before, after = (mean_iou(found, case.scribbles, case.truth) for found in (plain, padded))
        changes.append(after - before)
    return changes


def run(folder: Path) -> None:
    """Print one figure for each hard case."""
    changes = padding_changes()
    figures = {
        "Skin slide: open glass labelled as tissue, % of the tissue": 100 * open_glass_as_tissue(),
        f"{len(changes)} histology cases padded to 98% glass: mean change in IoU": np.mean(changes),
        "The same, worst": min(changes),
        "The same, best": max(changes),
    }
    names = ("image", "scribbles", "truth")
    volume, mask, truth = (tifffile.imread(DATA / f"other/em-volume/{n}.tif") for n in names)
    for name, depth in (("in 3D", 0.047), ("plane by plane", 1e4)):
        labels = tiledseg.segment(volume, mask, axes="zyx", spacing=(depth, 0.0046, 0.0046)).labels
        figures[f"EM volume {name}, mean IoU"] = mean_iou(labels.compute(), mask, truth)
    mask, truth = (np.asarray(Image.open(DATA / f"other/hyperspectral/{n}.png")) for n in names[1:])
    labels = tiledseg.segment(DATA / "other/hyperspectral/image.tif", mask).labels.compute()
    figures["204 bands, mean IoU"] = mean_iou(labels, mask, truth)
    print_table("Hard cases", {name: {"Figure": float(value)} for name, value in figures.items()})
