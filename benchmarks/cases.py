"""The images with truth, how results are scored, and simulated strokes."""

import csv
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

DATA = Path(os.environ.get("TILEDSEG_DATA", Path(__file__).parents[2] / "shared/data"))
SKIN = DATA / "formats/wsi/CMU-1-Small-Region.svs", DATA / "other/skin-slide/scribbles.geojson"


@dataclass(frozen=True)
class Case:
    """An image, strokes on it, and its truth; in both masks 0 means unknown."""

    set: str
    name: str
    path: Path | None
    image: np.ndarray
    scribbles: np.ndarray
    truth: np.ndarray


def load_cases(mode: str, name: str = "*") -> list[Case]:
    """Read the cases of ``classes`` or ``objects``: all, or those of one set."""
    cases = []
    for path in sorted(DATA.glob(f"{mode}/{name}/*/image.*")):
        files = (path, path.with_name("scribbles.png"), path.with_name("truth.png"))
        cases.append(Case(path.parents[1].name, path.parent.name, path, *map(_read, files)))
    return cases


def _read(path: Path) -> np.ndarray:
    """Return a picture with any channels last. Pillow reads only a TIFF's first channel."""
    if path.suffix != ".tif":
        return np.asarray(Image.open(path))
    planes = tifffile.imread(path)
    return planes if planes.ndim == 2 else np.ascontiguousarray(np.moveaxis(planes, 0, -1))


def axes_of(image: np.ndarray) -> str:
    """Return the axes of a case's image."""
    return "yxc"[: image.ndim]


def _scored(labels: np.ndarray, scribbles: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """Return, for each scribbled class, where it is found and where it truly is."""
    classes = np.unique(scribbles[scribbles > 0])
    counted = (scribbles == 0) & np.isin(truth, classes)
    return [values[counted] == classes[:, None] for values in (labels, truth)]


def mean_iou(labels: np.ndarray, scribbles: np.ndarray, truth: np.ndarray) -> float:
    """Score the scribbled classes, over unscribbled pixels whose truth is one of them."""
    found, true = _scored(labels, scribbles, truth)
    return float(np.mean((found & true).sum(axis=1) / np.maximum((found | true).sum(axis=1), 1)))


def area_error(labels: np.ndarray, scribbles: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the image that an area table gives to the wrong classes."""
    found, true = _scored(labels, scribbles, truth)
    return float(np.abs(found.mean(axis=1) - true.mean(axis=1)).sum() / 2)


def calibration_error(shares: np.ndarray, scribbles: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean gap between confidence and accuracy in 15 bins, from ``(classes, y, x)``."""
    classes = np.unique(scribbles[scribbles > 0])
    counted = (scribbles == 0) & np.isin(truth, classes)
    confidence = shares.max(axis=0)
    is_right = classes[shares.argmax(axis=0)] == truth
    bins = np.minimum(15 * confidence[counted], 14).astype(int)
    return float(np.abs(np.bincount(bins, (confidence - is_right)[counted])).sum() / len(bins))


def by_set(cases: list[Case], scores: list[float]) -> dict[str, float]:
    """Average the cases of each set, and then the sets, under ``mean``."""
    groups = defaultdict(list)
    for case, score in zip(cases, scores, strict=True):
        groups[case.set].append(score)
    means = {name: float(np.mean(values)) for name, values in groups.items()}
    return means | {"mean": float(np.mean(list(means.values())))}


def best_recorded_peer(mode: str) -> dict[str, float]:
    """Return each set's best score among the peers that come with the data."""
    scores = defaultdict(list)
    with open(DATA / "peers.csv") as file:
        for row in csv.DictReader(file):
            if row["mode"] == mode:
                scores[row["set"], row["peer"]].append(float(row["miou"]))
    best: dict[str, float] = defaultdict(float)
    for (name, _), values in scores.items():
        best[name] = max(best[name], float(np.mean(values)))
    return {**best, "mean": float(np.mean(list(best.values())))}


def simulate_strokes(case: Case, per_class: int, seed: int, length: int = 70) -> np.ndarray:
    """Draw wandering strokes, three pixels wide, inside each of the case's scribbled classes."""
    rng = np.random.default_rng(seed)
    strokes = np.zeros_like(case.truth)
    for value in np.unique(case.scribbles[case.scribbles > 0]):
        region = case.truth == value
        if not region.any():
            continue
        depth = ndimage.distance_transform_edt(region)
        inside = np.pad(depth >= min(3, np.median(depth[region])), 2)
        path = np.zeros_like(inside)
        for point in rng.choice(np.argwhere(inside), per_class).astype(float):
            heading = rng.uniform(0, 2 * np.pi)
            for _ in range(length):
                path[*point.astype(int)] = True
                for turn in rng.normal(0, 0.1 + 0.15 * np.arange(12)):
                    ahead = point + np.array([np.sin(heading + turn), np.cos(heading + turn)])
                    if inside[*ahead.astype(int)]:
                        point, heading = ahead, heading + turn
                        break
        strokes[ndimage.binary_dilation(path, np.ones((3, 3)))[2:-2, 2:-2] & region] = value
    return strokes
