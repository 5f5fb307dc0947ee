"""What polygons, probabilities and objects mode cost, over a plain run that writes OME-Zarr."""

import shutil
import statistics
from pathlib import Path

from benchmarks.measure import Usage, measure
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

_SIDE = 8192
_REPEATS = 3
_PLAIN = "OME-Zarr"


def _segment(folder: Path, *options: object) -> tuple[Usage, int]:
    """Measure a first run on two workers, and return the bytes that it left in ``run/out``."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    options = *options, "--index", folder / "run/index", "--workers", 2
    usage = measure("-m", "tiledseg", "segment", *mosaic(_SIDE, folder), *options)
    files = filter(Path.is_file, (folder / "run/out").rglob("*"))
    return usage, sum(file.stat().st_size for file in files)


def run(folder: Path) -> None:
    """Print each command's median CPU time over the plain run's, its memory, and its output."""
    out = folder / "run/out"
    labels = "-o", out / "labels.ome.zarr"
    commands = {
        _PLAIN: labels,
        "TIFF": ("-o", out / "labels.tif"),
        "GeoJSON": ("-o", out / "labels.geojson"),
        "GeoPackage": ("-o", out / "labels.gpkg"),
        "OME-Zarr and probabilities": (*labels, "--probabilities", out / "probabilities.zarr"),
        "Objects mode": (*labels, "--mode", "objects"),
    }
    # The commands take turns, and the median leaves out a first run that had to compile.
    turns = [
        {name: _segment(folder, *options) for name, options in commands.items()}
        for _ in range(_REPEATS)
    ]
    shutil.rmtree(folder / "run")
    cpu = {name: statistics.median(turn[name][0].cpu for turn in turns) for name in commands}
    rows = {}
    for name, (usage, size) in turns[-1].items():
        rows[name] = {
            "CPU s": cpu[name],
            "CPU over OME-Zarr": cpu[name] / cpu[_PLAIN],
            "peak MB": usage.megabytes,
            "output MB": size / 1e6,
        }
    print_table(f"{_SIDE:,}²", rows, 2)
