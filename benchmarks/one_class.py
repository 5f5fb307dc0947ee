"""What strokes of a single class on a new image do to a model's labels of it."""

import collections
import dataclasses
import itertools
from pathlib import Path

import dask
import numpy as np
from scipy import ndimage

import tiledseg
from benchmarks.accuracy import workers
from benchmarks.cases import Case, axes_of, load_cases, mean_iou, simulate_strokes
from benchmarks.report import print_table


def change_in_iou(pair: tuple[Case, Case]) -> list[tuple[str, float]]:
    """Return the change in an image's mean IoU, once a model of another gets one class on it."""
    known, new = pair
    axes = axes_of(known.image)

    def labels(*more: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        pairs = [(known.image, known.scribbles), *more]
        with dask.config.set(scheduler="synchronous"):
            model = tiledseg.train(pairs, axes=axes, progress=lambda event: None)
            return model.apply(new.image, axes=axes).labels.compute()

    before = labels()
    values = np.intersect1d(known.scribbles, new.scribbles)[1:]
    drawn = [("All strokes of a class", new.scribbles * (new.scribbles == one)) for one in values]
    drawn.append(("Two strokes in the widest error", _in_widest_error(new, before, values)))
    start = mean_iou(before, new.scribbles, new.truth)
    return [
        (kind, mean_iou(labels((new.image, strokes)), new.scribbles, new.truth) - start)
        for kind, strokes in drawn
    ]


def _in_widest_error(case: Case, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    missed = [(case.truth == value) & (labels != value) for value in values]
    depths = np.max([ndimage.distance_transform_edt(mask) for mask in missed], axis=0)
    middle = np.unravel_index(depths.argmax(), depths.shape)
    regions, _ = ndimage.label((case.truth == case.truth[middle]) & (labels != case.truth))
    truth = case.truth * (regions == regions[middle])
    return simulate_strokes(dataclasses.replace(case, truth=truth, scribbles=truth), 2, seed=0)


def right_shares(pair: tuple[Case, Case]) -> list[tuple[float, float]]:
    """Return the share that is right before and after strokes, on images that have one class.

    Each is the largest square of a class, mirrored outwards. Only those with errors count.
    """
    known, new = pair
    axes = axes_of(known.image)
    pairs = [(known.image, known.scribbles)]
    model = tiledseg.train(pairs, axes=axes, progress=lambda event: None)
    shares = []
    for value in np.intersect1d(known.scribbles, new.scribbles)[1:]:
        depths = ndimage.distance_transform_cdt(np.pad(new.truth == value, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depths.argmax(), depths.shape)
        half = min(depths.max() - 1, 128)
        if half < 32:
            continue
        square = new.image[y - half : y + half, x - half : x + half]
        padding = [(0, 256 - 2 * half)] * 2 + [(0, 0)] * (square.ndim - 2)
        image = np.pad(square, padding, "symmetric")
        strokes = np.zeros((256, 256), np.uint8)
        strokes[20:23, 10:150] = strokes[100:220, 50:53] = value
        again = tiledseg.train([*pairs, (image, strokes)], axes=axes, progress=lambda event: None)
        before, after = (
            np.mean(one.apply(image, axes=axes).labels == value) for one in (model, again)
        )
        if before < 0.9:
            shares.append((float(before), float(after)))
    return shares


def run(folder: Path) -> None:
    """Try each image with a model of the next one in its set."""
    neighbours = itertools.pairwise(load_cases("classes")[::-1])
    pairs = [(known, new) for known, new in neighbours if known.set == new.set]
    changes = collections.defaultdict(list)
    with workers() as pool:
        for kind, change in itertools.chain(*pool.map(change_in_iou, pairs)):
            changes[kind].append(change)
        before, after = np.transpose([*itertools.chain(*pool.map(right_shares, pairs))])
    rows = {
        kind: {
            "cases": len(values),
            "mean": float(np.mean(values)),
            "worst": min(values),
            "gain 0.05": sum(value > 0.05 for value in values),
            "lose 0.05": sum(value < -0.05 for value in values),
        }
        for kind, values in changes.items()
    }
    print_table("Change in mean IoU from one class on a new image", rows)
    right = {"cases": len(before), "before": before.mean(), "after": after.mean()}
    print_table("Pixels that are right", {"An image that has only that class": right}, 2)
