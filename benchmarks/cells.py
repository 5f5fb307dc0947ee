"""Counting: how well objects are found, and what a million of them cost."""

import shutil
import time
from pathlib import Path

import numpy as np
import zarr
from PIL import Image
from scipy import sparse
from skimage.measure import regionprops_table

import tiledseg
from benchmarks.cases import Case, axes_of, by_set, load_cases
from benchmarks.measure import WITH_LOG, measure
from benchmarks.report import print_table

_OUTLINES = 12
_PITCH = 16
_BAND = 1024


def matched(found: np.ndarray, truth: np.ndarray, outlined: np.ndarray) -> tuple[float, float]:
    """Return the F1 at an IoU of 0.5, and the count over the true one, without outlined objects."""
    shared = sparse.coo_array((np.ones(found.size), (found.ravel(), truth.ravel())))
    shared.sum_duplicates()
    sizes, true_sizes = shared.sum(axis=1), shared.sum(axis=0)
    union = sizes[shared.row] + true_sizes[shared.col] - shared.data
    is_scored = ~np.isin(shared.col, [0, *np.unique(truth[outlined > 0])])
    hits = ((shared.data > union / 2) & (shared.row > 0) & is_scored).sum()
    on_outlines = np.bincount(found[outlined > 0], minlength=len(sizes))
    count = ((sizes > 0) & (on_outlines <= sizes / 2))[1:].sum()
    true_count = len(np.unique(shared.col[is_scored]))
    return 2 * hits / (count + true_count), count / true_count


def counts(folder: Path) -> None:
    """Score `split`, without and with a dozen outlines."""
    cases = [*load_cases("classes", "fluo-nuclei"), *load_cases("classes", "inst-*")]
    scores = [_scores(case) for case in cases]
    means = {name: by_set(cases, [one[name] for one in scores]) for name in scores[0]}
    rows = {name: {column: means[column][name] for column in means} for name in means["F1"]}
    print_table("Objects", rows, 3)


def _scores(case: Case) -> dict[str, float]:
    assert case.path
    truth = np.asarray(Image.open(case.path.with_name("instances.png"))).astype(int)
    if case.path.with_name("outlines.png").exists():
        outlines = np.asarray(Image.open(case.path.with_name("outlines.png")))
    else:
        chosen = np.random.default_rng(0).choice(np.unique(truth)[1:], _OUTLINES, replace=False)
        outlines = truth * np.isin(truth, chosen)
    classes = {"Background*": 1, "Object": 2}
    result = tiledseg.segment(case.image, case.scribbles, axes=axes_of(case.image), classes=classes)
    plain = np.asarray(result.instances("Object").ids)
    start = time.process_time()
    taught = np.asarray(result.instances("Object", outlines=outlines).ids)
    seconds = time.process_time() - start
    f1, count = matched(plain, truth, np.zeros_like(truth))
    taught_f1, taught_count = matched(taught, truth, outlines)
    return {
        "F1": f1,
        "count": count,
        "F1 on the others": matched(plain, truth, outlines)[0],
        "F1 with outlines": taught_f1,
        "count with outlines": taught_count,
        "CPU s": seconds,
    }


def million(folder: Path) -> None:
    """Time 65,536 and a million nuclei, beside scikit-image's measurements of some."""
    rows = {}
    for side in (4096, 16384):
        work = folder / "cells"
        image, strokes, ids = _nuclei(side, work)
        segment = ["segment", image, strokes, "--classes", "Background*=1,Nucleus=2"]
        split = [*segment, "--split", "Nucleus"]
        commands = {
            "labels alone": [*segment, "-o", work / "labels.zarr"],
            "--split": [*split, "--instances", work / "a.parquet"],
            "--split --ring, as detections": [
                *split,
                "--ring",
                "2",
                "--instances",
                work / "b.geojson",
            ],
            "measure": ["measure", image, ids, "-o", work / "c.parquet"],
        }
        measure("-c", WITH_LOG, "index", image, "-o", work / "index")
        count = (side // _PITCH) ** 2
        for name, command in commands.items():
            index = [] if name == "measure" else ["--index", work / "index"]
            cost = measure("-c", WITH_LOG, *command, *index)
            figures = {
                "s": cost.seconds,
                "CPU µs a cell": 1e6 * cost.cpu / count,
                "MB": cost.megabytes,
            }
            rows[f"{count:,} cells, {name}"] = figures
        pixels, numbers = (zarr.open_array(path)[:_BAND, :_BAND] for path in (image, ids))
        shutil.rmtree(work)
    start = time.process_time()
    wanted = ("area", "centroid", "intensity_mean", "perimeter", "axis_major_length", "solidity")
    known = regionprops_table(numbers, pixels, wanted)
    rows["regionprops"] = {
        "CPU µs a cell": 1e6 * (time.process_time() - start) / len(known["area"])
    }
    print_table("Cells", rows, 1)


def _nuclei(side: int, folder: Path) -> list[Path]:
    """Write an image of noisy discs, some of which touch; strokes on it; and the discs' ids."""
    rng = np.random.default_rng(0)
    per_band = _BAND // _PITCH
    shifts = rng.uniform(-2, 2, (2, per_band, side // _PITCH)).repeat(_PITCH, 1).repeat(_PITCH, 2)
    y, x = np.indices((_BAND, side))
    is_disc = np.hypot(*([y % _PITCH - 7.5, x % _PITCH - 7.5] - shifts)) < 6.3
    pixels = (50 + 120 * is_disc + rng.normal(0, 10, is_disc.shape)).clip(0, 255)
    numbers = 1 + y // _PITCH * (side // _PITCH) + x // _PITCH
    paths = [folder / f"{name}.zarr" for name in ("image", "strokes", "ids")]
    image, strokes, ids = (
        zarr.create_array(
            path, shape=(side, side), chunks=(_BAND, _BAND), dtype=dtype, overwrite=True
        )
        for path, dtype in zip(paths, ("u1", "u1", "u4"), strict=True)
    )
    for top in range(0, side, _BAND):
        image[top : top + _BAND] = pixels
        ids[top : top + _BAND] = (numbers + top // _BAND * numbers.max()) * is_disc
    strokes[:512, :512] = (1 + is_disc[:512, :512]) * (rng.random((512, 512)) < 0.02)
    return paths
