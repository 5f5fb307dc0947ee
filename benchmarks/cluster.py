"""What limits a large cluster: the rate of tasks, the client's share, and idle threads."""

import collections
import contextlib
import functools
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import dask
import numpy as np
import zarr
from distributed import Client, LocalCluster, get_task_stream

import tiledseg
from benchmarks.mosaic import empty_like, mosaic
from benchmarks.report import print_table
from tiledseg.export.rasters import Rasters
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing import select
from tiledseg.progress import Note, Step

_TASKS = 3000
_WAIT_SECONDS = 8
_GIGAPIXEL_SIDE = 32_768
_WORKERS = 2
_WAITING_THREADS = 64
_FIXED_STAGES = ("Start", "Reading strokes", "Surveying", "Sampling", "Pilot", "Stroke features")


@contextlib.contextmanager
def _cluster(threads: int = 1) -> Iterator[Client]:
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    settings = {"profile.enabled": False, "preload": ["tiledseg.pipeline.allocator"]}
    with (
        dask.config.set({f"distributed.worker.{name}": v for name, v in settings.items()}),
        LocalCluster(
            n_workers=_WORKERS,
            threads_per_worker=threads,
            host="127.0.0.1",
            memory_limit=0,
            **loopback,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _task_rates(client: Client) -> None:
    ways = {
        "`client.map`": lambda: client.gather(client.map(abs, range(_TASKS), pure=False)),
        "tiledseg": lambda: Executor().each("", max, 0, range(_TASKS)),
    }
    seconds = collections.Counter[str]()
    for name, way in [*ways.items()] * 2:
        start = time.perf_counter()
        way()
        seconds[name] += time.perf_counter() - start
        time.sleep(1)  # The scheduler is still forgetting the tasks.
    print_table("Empty tasks", {n: {"a second": 2 * _TASKS / s} for n, s in seconds.items()})


class _StageClock:
    """A `progress=` that adds up the calling thread's CPU seconds by stage."""

    def __init__(self) -> None:
        self.seconds = collections.defaultdict[str, float](float)
        self._stage = "Start"
        self._since = time.thread_time()

    def __call__(self, event: Step | Note) -> None:
        now = time.thread_time()
        self.seconds[self._stage] += now - self._since
        self._since = now
        if isinstance(event, Step):
            self._stage = event.stage


def _serial_share(client: Client, folder: Path) -> None:
    """Split the calling thread's CPU time by stage. All other threads only pass messages."""
    tiledseg.segment(*mosaic(4096, folder)).save(folder / "run/warm.ome.zarr")

    def total() -> float:
        return sum(client.run(time.process_time).values()) + time.process_time()

    inputs = mosaic(_GIGAPIXEL_SIDE, folder)
    before = total()
    clock = _StageClock()
    result = tiledseg.segment(*inputs, index=folder / "run/index", progress=clock)
    result.save(folder / "run/labels.ome.zarr", progress=clock)
    clock(Note("Done."))
    whole = total() - before
    spent = clock.seconds
    fixed = sum(spent.pop(stage, 0) for stage in _FIXED_STAGES)
    rows = {"Pilot and solve": fixed, **spent, "All that grows": sum(spent.values())}
    print_table(
        "The client's thread, at a gigapixel",
        {name: {"seconds": cpu, "% of all CPU": 100 * cpu / whole} for name, cpu in rows.items()},
    )


def _after_waiting(method: Callable[..., object], *arguments: object) -> object:
    time.sleep(_WAIT_SECONDS)
    return method(*arguments)


def _make_tiles_wait() -> None:
    for owner, name in ((select._ShardIndexer, "_index_chunks"), (Rasters, "_finished")):
        delayed = functools.partial(_after_waiting, getattr(owner, name))
        setattr(owner, name, functools.partialmethod(delayed))


def _idle_threads(folder: Path) -> None:
    """Run the real stages on a nearly empty image, with a wait in place of each tile's work."""
    paths = [folder / f"run/{name}.zarr" for name in ("image", "strokes")]
    for source, path in zip(map(zarr.open_array, mosaic(4096, folder)), paths, strict=True):
        empty_like(source, _GIGAPIXEL_SIDE, path)[:4096, :4096] = source[:]
    with _cluster(threads=_WAITING_THREADS // _WORKERS) as client:
        with tiledseg.building(paths[0], folder / "run/waiting", tile=2048) as build:
            build.pilot()
        client.run(_make_tiles_wait)
        with get_task_stream(client) as stream:
            result = tiledseg.segment(*paths, index=folder / "run/waiting", tile=2048)
            result.save(folder / "run/waited.ome.zarr")
    spans = np.array(
        [
            (span["start"], span["stop"])
            for task in stream.data
            for span in task["startstops"]
            if span["action"] == "compute"
        ]
    )
    first = spans[np.ptp(spans, axis=1) > _WAIT_SECONDS, 0].min()
    seconds = spans.max() - first
    busy = np.ptp(spans[spans[:, 0] >= first], axis=1).sum() / _WAITING_THREADS
    row = {"tasks": len(spans), "seconds": seconds, "busy, %": 100 * busy / seconds}
    print_table("From the first tile to the end", {f"{_WAITING_THREADS} threads": row}, 1)


def run(folder: Path) -> None:
    """Print the three tables."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    with _cluster() as client:
        _task_rates(client)
        _serial_share(client, folder)
    _idle_threads(folder)
