"""Making a scheduler current for the length of a command."""

import contextlib
import logging
from collections.abc import Iterator

import dask

from tiledseg.errors import InputError
from tiledseg.pipeline import allocator
from tiledseg.pipeline.execution.resources import default_workers, local_memory

_CONNECT_SECONDS = 15

# Only a dashboard shows these, and their timers would wake every process 150 times a second.
_WITHOUT_DIAGNOSTICS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
}


@contextlib.contextmanager
def scheduler(kind: str, workers: int | None) -> Iterator[None]:
    """Run on local ``threads`` or ``processes``, or on the scheduler at an address."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}")
    count = workers or default_workers()
    allocator.keep_freed_memory()
    if kind == "threads":
        with dask.config.set(scheduler="threads", num_workers=count):
            yield
        return
    if kind != "processes" and ":" not in kind:
        raise InputError(f"--scheduler must be threads, processes or tcp://HOST:PORT, not {kind}")
    if kind != "processes" and workers:
        raise InputError("--workers does not apply to a cluster that is already running")

    from distributed import Client, LocalCluster

    with contextlib.ExitStack() as stack:
        if kind == "processes":
            stack.enter_context(dask.config.set(_WITHOUT_DIAGNOSTICS))
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit=local_memory() // count,
                # The web servers listen on every interface unless each is told otherwise.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                # All workers import at once, and not each when its first task comes.
                preload=[allocator.__name__, "tiledseg.jobs.job"],
            )
            stack.enter_context(Client(stack.enter_context(cluster)))
        else:
            try:
                stack.enter_context(Client(kind, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {kind}: {error}") from error
        yield
