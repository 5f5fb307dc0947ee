"""The threads and memory that the current scheduler, the machine and a SLURM job allow."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import dask
from dask.base import get_scheduler
from dask.system import CPU_COUNT

if TYPE_CHECKING:
    from distributed import Client

_LEAST_WORKER_MEMORY = 750_000_000

_state = threading.local()


@contextlib.contextmanager
def inside_task() -> Iterator[None]:
    """Mark this thread as running one of our own tasks."""
    before = getattr(_state, "is_inside", False)
    _state.is_inside = True
    try:
        yield
    finally:
        _state.is_inside = before


def is_inside_task() -> bool:
    """Return whether this thread is running one of our tasks, or any on a `distributed` worker.

    Such a task must do its own work. If it waited for other tasks, and tasks like it held every
    thread of the cluster, none would ever finish.
    """
    utilities = sys.modules.get("distributed.utils")  # Importing it takes a fifth of a second.
    is_on_worker = utilities and getattr(utilities.thread_state, "key", None)
    return bool(is_on_worker or getattr(_state, "is_inside", False))


def current_client() -> "Client | None":
    """Return the `distributed` client if work should go to its cluster, else None."""
    return None if is_inside_task() else getattr(get_scheduler(), "__self__", None)


def open_client() -> "Client | None":
    """Return the default `distributed` client, if there is one. Any thread may ask."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def local_threads() -> int:
    """Return the cores that this process may use: within its affinity, cgroup and SLURM job."""
    return min(CPU_COUNT, int(os.environ.get("SLURM_CPUS_PER_TASK", CPU_COUNT)))


def thread_count() -> int:
    """Return how many tasks the current scheduler runs at once."""
    if client := current_client():
        return max(sum(client.nthreads().values()), 1)
    if is_inside_task():
        return 1
    return dask.config.get("num_workers", None) or local_threads()


def memory_per_thread() -> int:
    """Return the bytes that a task may use on the smallest worker."""
    if client := current_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limited = [worker for worker in workers if worker["memory_limit"]]
        shares = [worker["memory_limit"] // worker["nthreads"] for worker in limited]
        if shares:
            return min(shares)
    return local_memory() // thread_count()


def local_memory() -> int:
    """Return the bytes that this process may use: within its cgroup, limits and SLURM job."""
    from distributed.system import MEMORY_LIMIT

    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", per_cpu * cpus))
    return min(MEMORY_LIMIT, megabytes * 2**20) if megabytes else MEMORY_LIMIT


def default_workers() -> int:
    """Return one worker for each core that is ours, as far as memory allows."""
    return max(min(local_threads(), local_memory() // _LEAST_WORKER_MEMORY), 1)
