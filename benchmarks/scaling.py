"""From 67 megapixels to ten gigapixels, on one worker and two, on threads and on a cluster."""

import json
import shutil
from pathlib import Path

import numpy as np
import tifffile
import zarr

from benchmarks.cases import DATA
from benchmarks.measure import first_run, measure
from benchmarks.mosaic import empty_like, mosaic
from benchmarks.report import print_table

_SMALL = 8192
_LARGE = 32_768
_SPARSE = 100_000
_CORNER = 2048
_SCHEDULERS = ("threads", "processes")
_RUNS = ((_SMALL, 2), (_LARGE, 2), (_LARGE, 1))


def _megabytes_on_disk(folder: Path) -> float:
    return sum(512 * path.stat().st_blocks for path in folder.rglob("*")) / 1e6


def run(folder: Path) -> None:
    """Compare sizes, schedulers and worker counts, and set the dry run's estimate beside them."""
    rows, ratios, seconds = {}, {}, {}
    for scheduler in _SCHEDULERS:
        for side, workers in _RUNS:
            options = ("--scheduler", scheduler, "--workers", workers)
            usage = first_run(*mosaic(side, folder), folder / "run", *options)
            rows[f"{side:,}², {scheduler}, {workers}"] = {
                "seconds": usage.seconds,
                "CPU ns per pixel": 1e9 * usage.cpu / side**2,
                "peak MB": usage.megabytes,
            }
        small, large, alone = list(rows.values())[-len(_RUNS) :]
        seconds[scheduler] = large["seconds"]
        ratios[scheduler] = {
            **{f"{n}, large over small": large[n] / small[n] for n in list(large)[1:]},
            "two workers' speed over one's": alone["seconds"] / large["seconds"],
        }
    print_table("Size, scheduler, workers", rows, 1)
    print_table("Ratios", ratios, 2)
    found = {
        "index_mb": _megabytes_on_disk(folder / "run/index"),
        "labels_mb": _megabytes_on_disk(folder / "run/labels.ome.zarr"),
        "seconds": seconds["threads"],
    }
    dry_run = first_run(*mosaic(_LARGE, folder), folder / "run", "--dry-run", "--workers", 2)
    plan = json.loads(dry_run.output)
    print_table(f"{_LARGE:,}²", {"--dry-run": {n: plan[n] for n in found}, "measured": found}, 1)


def sparse(folder: Path) -> None:
    """Segment an image that is empty but for two corners, and plan for a teravoxel."""
    paths = [folder / f"sparse-{name}.zarr" for name in ("image", "strokes")]
    for source, path in zip(map(zarr.open_array, mosaic(_SMALL, folder)), paths, strict=True):
        array = empty_like(source, _SPARSE, path)
        array[:_CORNER, :_CORNER] = array[-_CORNER:, -_CORNER:] = source[:_CORNER, :_CORNER]
    usage = first_run(*paths, folder / "run")
    drawn, labels = zarr.open(paths[1]), zarr.open(folder / "run/labels.ome.zarr/0")
    far, found = drawn[-_CORNER:, -_CORNER:], labels[-_CORNER:, -_CORNER:]
    labelled = sum(entry["pixels"] for entry in json.loads(usage.output)["classes"])
    if labelled != _SPARSE**2 or (found != far)[far > 0].any():
        raise RuntimeError("the sparse image was not labelled to its far corner")

    volume = folder / "teravoxel.zarr"
    zarr.create_array(volume, shape=(10_000,) * 3, chunks=(128,) * 3, dtype="u1", overwrite=True)
    plan = measure(
        "-m", "tiledseg", "index", volume, "--axes", "zyx", "-o", folder / "run/i", "--dry-run"
    )
    rows = {
        f"Sparse {_SPARSE:,}²": {
            "seconds": usage.seconds,
            "peak MB": usage.megabytes,
            "CPU ns per pixel": 1e9 * usage.cpu / labelled,
        },
        "--dry-run of 10,000³": {"seconds": plan.seconds, "peak MB": plan.megabytes},
    }
    print_table("Beyond 2³¹ pixels", rows, 1)


def volume(folder: Path) -> None:
    """Segment mirrored copies of an EM volume, at two sizes."""
    cell, drawn = (
        tifffile.imread(DATA / f"other/em-volume/{n}.tif")[:16, :512, :512]
        for n in ("image", "scribbles")
    )
    block = np.pad(cell, [(0, 48), (0, 512), (0, 512)], "symmetric")
    rows = {}
    for shape in ((64, 2048, 2048), (256, 4096, 4096)):
        paths = [folder / f"volume-{name}.zarr" for name in ("image", "strokes")]
        layout = {"shape": shape, "chunks": (32, 128, 128), "dtype": "u1", "overwrite": True}
        image, strokes = (
            zarr.create_array(path, compressors=None, dimension_names=tuple("zyx"), **layout)
            for path in paths
        )
        for corner in np.ndindex(*np.floor_divide(shape, block.shape)):
            window = tuple(
                slice(at * n, at * n + n) for at, n in zip(corner, block.shape, strict=True)
            )
            image[window] = block // 2 + (sum(corner) % 5) * 2
        strokes[tuple(map(slice, drawn.shape))] = drawn
        usage = first_run(*paths, folder / "run", "--spacing", "0.047,0.0046,0.0046")
        index_bytes = sum(path.stat().st_size for path in (folder / "run/index").rglob("*"))
        rows[" × ".join(map(str, shape))] = {
            "seconds": usage.seconds,
            "CPU ns per voxel": 1e9 * usage.cpu / image.size,
            "peak MB": usage.megabytes,
            "index, bytes per voxel": index_bytes / image.size,
        }
        shutil.rmtree(paths[0])
    print_table("Volume", rows, 2)
