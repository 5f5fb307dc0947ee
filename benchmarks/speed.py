"""CPU time per pixel on a large image beside the peers, and the time of a correction."""

import functools
import json
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import zarr
from threadpoolctl import threadpool_limits

import tiledseg
from benchmarks import peers
from benchmarks.cases import SKIN
from benchmarks.measure import Usage, first_run, measure
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

SIDE = 16_384
_CROP = np.s_[:1024, :1024]
_SEEDED_CROP = np.s_[:2048, :2048]
_STAGES = {
    "Start and strokes": ("Starting", "Reading strokes"),
    "Pilot": ("Surveying", "Sampling", "Pilot"),
    "Select": ("Indexing",),
    "Merge": ("Merging",),
    "Propagate": ("Stroke features",),
    "Connect": ("Connecting", "Joining", "Resolving"),
    "Label": ("Labelling",),
    "Write": ("Building the pyramid", "Writing OME-Zarr"),
}


def classifier_costs(
    programs: dict[str, peers.Program], image: Path, strokes: Path
) -> dict[str, float]:
    """Return each peer's CPU ns per pixel for features and prediction, without its training."""
    picture, mask = zarr.open(image)[_CROP], zarr.open(strokes)[_CROP]
    costs = {}
    for name, peer in peers.FORESTS.items():
        with threadpool_limits(1):
            start = time.process_time()
            features = peer.features(picture)
            filtering = time.process_time() - start
            forest = peer.fit([(features, mask)])
            start = time.process_time()
            peer.predict(forest, features)
            costs[name] = 1e9 * (filtering + time.process_time() - start) / mask.size
    for name, program in programs.items():
        costs[name] = 1e9 * program.run(picture, mask).labelling_seconds / mask.size
    return costs


def watershed_cost(image: Path, strokes: Path) -> dict[str, float]:
    """Return the seeded watershed's CPU ns per pixel, with its gradient."""
    picture, mask = zarr.open(image)[_SEEDED_CROP], zarr.open(strokes)[_SEEDED_CROP]
    start = time.process_time()
    peers.watershed(picture, mask)
    return {"watershed": 1e9 * (time.process_time() - start) / mask.size}


def correction_seconds(index_path: Path, strokes: Path) -> float:
    """Return the median time from one more stroke to labels of a view that was not seen before."""
    index = tiledseg.open_index(index_path)
    mask = zarr.open(strokes)[:]
    edited = zarr.create_array(
        index_path.with_name("edited.zarr"), data=mask, chunks=(512, 512), overwrite=True
    )
    index.segment(edited).labels[_CROP].compute()
    times = []
    for top in range(5000, 15_000, 2000):
        edited[top + 500 : top + 503, 6100:6400] = 2
        start = time.perf_counter()
        index.segment(edited).labels[top : top + 1024, 6000:7024].compute()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _row(usage: Usage) -> dict[str, float]:
    return {
        "CPU ns per pixel": 1e9 * usage.cpu / SIDE**2,
        "seconds": usage.seconds,
        "cores busy": usage.cpu / usage.seconds,
        "peak MB": usage.megabytes,
    }


def run(folder: Path, optional: Iterable[str] = ()) -> None:
    """Run both modes, with the peers before and after each so that drift in speed cancels."""
    image, strokes = mosaic(SIDE, folder)
    rows, stages = {}, {}
    classes_costs = functools.partial(classifier_costs, peers.installed(optional))
    for mode, peer_costs in (("objects", watershed_cost), ("classes", classes_costs)):
        first_run(*SKIN, folder / "run", "--mode", mode)  # Compiles the kernels.
        before = peer_costs(image, strokes)
        runs = {"": first_run(image, strokes, folder / "run", "--mode", mode)}
        if mode == "classes":  # The peers use one core, and a core is slower beside a busy one.
            runs[", one worker"] = first_run(image, strokes, folder / "run", "--workers", 1)
        ours = {f"tiledseg, {mode}{suffix}": _row(usage) for suffix, usage in runs.items()}
        rows |= ours
        for name, after in peer_costs(image, strokes).items():
            cost = (before[name] + after) / 2
            ratios = {
                f"times ours{suffix}": cost / row["CPU ns per pixel"]
                for suffix, row in zip(runs, ours.values(), strict=True)
            }
            rows[name] = {"CPU ns per pixel": cost, **ratios}
        stages[mode] = {
            group: round(1e9 * sum(runs[""].stages.get(name, 0) for name in names) / SIDE**2)
            for group, names in _STAGES.items()
        }
    print_table(f"{SIDE:,} pixels square", rows, 1)
    print_table("CPU ns per pixel", stages)
    (folder / "speed.json").write_text(json.dumps(rows))

    correction = correction_seconds(folder / "run/index", strokes)
    waits = {
        "A new stroke to a fresh 1,024² view": correction,
        "`tiledseg index` of that image": measure(
            "-m", "tiledseg", "index", image, "-o", folder / "run/again"
        ).seconds,
        "The skin slide, first run": first_run(
            *SKIN, folder / "run", "-o", folder / "run/a.jpg"
        ).seconds,
        "`tiledseg --help`": measure("-m", "tiledseg", "--help").seconds,
    }
    print_table("Waiting", {name: {"seconds": value} for name, value in waits.items()}, 2)
