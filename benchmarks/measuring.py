"""What regions, edits, clean-up and objects add to a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import zarr

from benchmarks.measure import first_run
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

_SIDES = (16_384, 32_768)
_SPOT_PITCH = 5  # Gives 10.7 million spots on the smaller image.


def _discs(path: Path, side: int, across: int, radius: float, edit: bool) -> Path:
    """Write a grid of round regions, or of edits. `radius` is a share of the grid's pitch."""
    turn = np.exp(2j * np.pi * np.r_[0:360, 0] / 360)
    features = []
    for row, column in np.ndindex(across, across):
        ring = side / across * (column + 0.5 + (row + 0.5) * 1j + radius * turn)
        geometry = {"type": "Polygon", "coordinates": [np.c_[ring.real, ring.imag].tolist()]}
        named = {"classification": {"name": "Ignore*"}} if edit else {"name": f"{row}-{column}"}
        features.append({"type": "Feature", "geometry": geometry, "properties": named})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def _costs(folder: Path, side: int) -> dict[str, dict[str, float]]:
    cleanup = ("--min-area", 50, "--fill-holes", 50)
    # The regions overlap, and reach into every chunk, so that they save no work.
    options = {
        "plain": (),
        "regions": ("--regions", _discs(folder / "regions.geojson", side, 4, 0.72, edit=False)),
        "edits": ("--edits", _discs(folder / "edits.geojson", side, 5, 0.1, edit=True)),
        "clean-up": cleanup,
        "objects with clean-up": (*cleanup, "--instances", folder / "run/objects.csv"),
        "plain again": (),
    }
    runs = {n: first_run(*mosaic(side, folder), folder / "run", *o) for n, o in options.items()}
    plain = (runs["plain"].cpu + runs["plain again"].cpu) / 2
    return {
        name: {"CPU over plain": usage.cpu / plain, "peak MB": usage.megabytes}
        for name, usage in runs.items()
    }


def _many_objects(folder: Path) -> dict[str, float]:
    paths = [folder / f"spots-{name}.zarr" for name in ("image", "strokes")]
    side = _SIDES[0]
    image, strokes = (
        zarr.create_array(p, shape=(side, side), chunks=(512, 512), dtype="u1", overwrite=True)
        for p in paths
    )
    rng = np.random.default_rng(0)
    in_spot = np.arange(side) % _SPOT_PITCH < 2
    for top in range(0, side, 512):
        spots = in_spot[top : top + 512, None] & in_spot
        image[top : top + 512] = rng.integers(20, 30, spots.shape, "u1") + np.where(spots, 150, 0)
    strokes[100:140, 100:140] = 1 + (in_spot[100:140, None] & in_spot[100:140])
    options = "--classes", "Dark*=1,Spot=2", "--instances", folder / "run/spots.parquet"
    usage = first_run(*paths, folder / "run", *options)
    shutil.rmtree(paths[0])
    return {
        "objects": json.loads(usage.output)["classes"][1]["count"],
        "true": int(np.ceil(side / _SPOT_PITCH)) ** 2,
        "seconds": usage.seconds,
        "peak MB": usage.megabytes,
    }


def run(folder: Path) -> None:
    """Print the costs at two sizes and a run with ten million objects."""
    for side in _SIDES:
        print_table(f"{side:,}²", _costs(folder, side), 2)
    print_table("Many objects", {"spots": _many_objects(folder)}, 1)
