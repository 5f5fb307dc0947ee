"""A stroke's way to the screen, in napari on an indexed gigapixel."""

import json
from pathlib import Path

import numpy as np
import zarr

from benchmarks.measure import measure
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

XVFB = ("xvfb-run", "--auto-servernum", "--server-args", "-screen 0 1366x768x24")

_SIDE = 32_768
_STROKES_PER_CLASS = 6


def run(folder: Path) -> None:
    """Start from a few short strokes of each class, and add more."""
    image, mask = mosaic(_SIDE, folder)
    drawn, rng, features = zarr.open(mask)[:4096, :4096], np.random.default_rng(0), []
    for value in np.unique(drawn[drawn > 0]).tolist():
        for y, x in rng.choice(np.argwhere(drawn == value), _STROKES_PER_CLASS).tolist():
            line = {"type": "LineString", "coordinates": [[x - 20, y], [x + 20, y]]}
            features.append({"geometry": line, "properties": {"classification": f"class {value}"}})
    strokes, index = folder / "viewer.geojson", folder / "viewer.tsindex"
    strokes.write_text(json.dumps(features))
    measure("-m", "tiledseg", "index", image, "-o", index, "--overwrite")
    usage = measure("-m", "benchmarks.window", image, strokes, index, prefix=XVFB)
    print_table(
        "Seconds from stroke to screen",
        {f"{_SIDE:,}²": json.loads(usage.output) | {"peak MB": usage.megabytes}},
        2,
    )
