"""A hundred kills at random moments, after which every output must be that of a clean run."""

import collections
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import tifffile
import zarr

from benchmarks.measure import WITH_LOG
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table

_KILLS = 100
_OUTPUTS = (
    "-o a.ome.zarr -o a.tif -o a.csv -o a.geojson -o a.jpg --sharded --confidence c.tif "
    "--probabilities p.zarr --instances i.csv --instances i.zarr --min-area 200 --fill-holes 50"
)


def _contents(folder: Path) -> dict[str, bytes]:
    """Return each output's pixels or bytes. An OME-TIFF's own bytes hold a random name."""
    found = {}
    for path in folder.glob("?.*"):
        if path.suffix == ".zarr":
            found[path.name] = b"".join(a[:].tobytes() for _, a in sorted(zarr.open(path).arrays()))
        elif path.suffix == ".tif":
            found[path.name] = tifffile.imread(path).tobytes()
        else:
            found[path.name] = path.read_bytes()
    return found


def _attempt(
    words: list[str], folder: Path, stage: str | None, delay: float
) -> dict[str, float] | None:
    """Kill a run `delay` seconds into a stage; if it ends first, return each stage's seconds."""
    process = subprocess.Popen(
        words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert process.stderr is not None
    timer = threading.Timer(delay, process.kill)
    begun = {}
    lines = []
    for line in process.stderr:
        lines.append(line)
        if line.endswith(" begins\n") and (name := line.removesuffix(" begins\n")) not in begun:
            begun[name] = time.perf_counter()
            if name == stage:
                timer.start()
    timer.cancel()
    if process.wait() > 0:
        raise RuntimeError("".join(lines[-10:]))
    if process.returncode:
        return None
    ends = [*list(begun.values())[1:], time.perf_counter()]
    return {name: end - begun[name] for name, end in zip(begun, ends, strict=True)}


def run(folder: Path) -> None:
    """Kill a run once in each of its stages, let it finish, and start again."""
    inputs = [*map(str, mosaic(4096, folder)), "--region", "0,0,2048,1536", "--index", "index"]
    words = [sys.executable, "-c", WITH_LOG, "segment", *inputs, *_OUTPUTS.split(), "--overwrite"]
    place = folder / "kills"
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir()
    stages = _attempt(words, place, None, 0)
    assert stages
    expected = _contents(place)
    rng = random.Random(0)
    kills = collections.Counter[str]()
    wrong = runs = 0
    while kills.total() < _KILLS:
        shutil.rmtree(place if runs % 2 else place / "index")  # Every other time, outputs exist.
        place.mkdir(exist_ok=True)
        for stage, seconds in stages.items():
            if kills.total() == _KILLS:
                break
            if _attempt(words, place, stage, rng.uniform(0, seconds)) is None:
                kills[stage] += 1
                wrong += sum(found != expected[name] for name, found in _contents(place).items())
        _attempt(words, place, None, 0)
        wrong += _contents(place) != expected
        runs += 1
    print_table("Stage", {stage: {"kills": count} for stage, count in kills.items()})
    print_table("In all", {"": {"kills": kills.total(), "runs": runs, "wrong outputs": wrong}})
