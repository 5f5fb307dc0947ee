"""Areas with error bars: check points that are answered from the truth, over many seeds."""

import collections
import shutil
from pathlib import Path

import numpy as np
from rasterio import features

import tiledseg
from benchmarks.cases import Case, axes_of, by_set, load_cases, mean_iou
from benchmarks.measure import first_run
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

_SEEDS = 10
_POINTS = 200
_RARE_BELOW = 0.05  # Of the image.
_SIDE = 8192
_TIMINGS = 3


def answered(points: dict, truth: np.ndarray) -> dict:
    """Classify each point of a sample from a mask. Where that is 0, it stays unanswered."""
    for point in points["features"]:
        x, y = point["geometry"]["coordinates"]
        if value := truth[int(y), int(x)]:
            point["properties"]["classification"] = {"name": str(value)}
    return points


def run(folder: Path, seeds: int = _SEEDS, points: int = _POINTS) -> None:
    """Compare estimates and pixel counts with the true areas, and time the sampling."""
    estimates(seeds, points)
    plain, sampling = [], []
    for _ in range(_TIMINGS):
        inputs = *mosaic(_SIDE, folder), folder / "run"
        plain.append(first_run(*inputs).cpu)
        sampling.append(first_run(*inputs, "--sample", folder / "run/checks.geojson").cpu)
    shutil.rmtree(folder / "run")
    added = 100 * (np.median(sampling) / np.median(plain) - 1)
    print_table(f"{_SIDE:,}²", {"--sample": {"percent more CPU": added}}, 1)


def estimates(seeds: int, points: int) -> None:
    """Print the errors, the coverage, the widths and the gain from calibrating, by set."""
    cases = load_cases("classes")
    trials = [_trials(case, seeds, points) for case in cases]
    means = {
        name: by_set(cases, [float(np.mean(one[name])) for one in trials])
        for name in ("count's error", "estimate's error", "areas held", "accuracy held", "IoU gain")
    }
    rows = {name: {column: means[column][name] for column in means} for name in means["IoU gain"]}
    print_table(f"{points} points, {seeds} seeds", rows, 3)

    def pooled(name: str) -> list[float]:
        return [value for one in trials for value in one[name]]

    overall = {
        "held": np.mean(pooled("areas held")),
        "held, of rare classes": np.mean(pooled("rare areas held")),
        "median half-width": np.median(pooled("half-width")),
    }
    print_table("All intervals", {"Areas": overall}, 3)


def _trials(case: Case, seeds: int, points: int) -> dict[str, list[float]]:
    """Return relative errors and other figures, for each seed and class.

    Pixels whose truth is unknown are edited out, so that the true areas are known.
    """
    values = np.unique(case.scribbles[case.scribbles > 0])
    is_known = np.isin(case.truth, values)
    truth = np.where(is_known, case.truth, 0)
    options = {"axes": axes_of(case.image)}
    if not is_known.all():
        unknown = features.shapes(is_known.view(np.uint8), ~is_known)
        ignored = {"type": "Feature", "properties": {"class": "Ignore*"}}
        options["edits"] = [ignored | {"geometry": shape} for shape, _ in unknown]
    result = tiledseg.segment(case.image, case.scribbles, **options)
    labels = np.asarray(result.labels)
    before = mean_iou(labels, case.scribbles, case.truth)
    counts = {value: 100 * np.mean(labels[is_known] == value) for value in values.tolist()}
    found = collections.defaultdict(list)
    for seed in range(seeds):
        calibrated = result.refined(checks=answered(result.sample(points, seed), truth))
        labels = np.asarray(calibrated.labels)
        found["IoU gain"].append(mean_iou(labels, case.scribbles, case.truth) - before)
        checked = calibrated.checked()
        accuracy = np.mean(labels[is_known] == truth[is_known])
        found["accuracy held"].append(checked.accuracy.low <= accuracy <= checked.accuracy.high)
        for area in checked.areas:
            true = 100 * np.mean(truth[is_known] == area.label.value)
            if not true:
                continue
            estimate = area.estimated_percent
            is_held = estimate.low <= true <= estimate.high
            found["count's error"].append(abs(counts[area.label.value] - true) / true)
            found["estimate's error"].append(abs(estimate.value - true) / true)
            found["areas held"].append(is_held)
            found["half-width"].append(estimate.half_width / true)
            if true < 100 * _RARE_BELOW:
                found["rare areas held"].append(is_held)
    return found
