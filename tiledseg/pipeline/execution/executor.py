"""Running a stage's tasks on the current Dask scheduler, a bounded number at a time."""

import collections
import contextlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.sizeof import sizeof
from dask.utils import funcname

from tiledseg.pipeline.execution.resources import (
    current_client,
    inside_task,
    is_inside_task,
    local_threads,
    thread_count,
)
from tiledseg.progress import Progress, Step, silent

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_TASKS_PER_THREAD = 32  # In one graph of a local scheduler.
_QUEUED_PER_THREAD = 4
_QUEUED_SECONDS = 0.25
_MOST_EARLY_BYTES = 2**27  # Of outcomes that wait for an earlier task's.
_log = logging.getLogger("tiledseg")


class Opaque:
    """Carries a value through a Dask graph, which would otherwise search and rebuild it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Executor:
    """Maps functions over items, and reports progress.

    `locally` keeps work off a cluster. Within a task, work stays on the task's thread.
    """

    def __init__(self, progress: Progress = silent, locally: bool = False) -> None:
        self.progress, self._locally = progress, locally

    def quiet(self) -> "Executor":
        """Return this executor without its progress, for a stage that reports its own."""
        return Executor(locally=self._locally)

    def map(
        self,
        stage: str,
        function: Callable[[Shared, Item], Outcome],
        shared: Shared,
        items: Sequence[Item],
    ) -> Iterator[Outcome]:
        """Yield ``function(shared, item)`` for each item, in order.

        `shared` travels to each worker once. A task may run twice, if its worker dies. When one
        raises, those already running end first, so that none is still writing after the error.
        """
        finished = itertools.count(1)

        def tick() -> None:
            self.progress(Step(stage, next(finished), len(items)))

        if items:
            _log.debug("%s begins", stage)
            self.progress(Step(stage, 0, len(items)))
            run = _run_on_cluster if current_client() and not self._locally else _run_locally
            yield from run(function, Opaque(shared), items, tick)

    def each(
        self,
        stage: str,
        function: Callable[[Shared, Item], object],
        shared: Shared,
        items: Sequence[Item],
    ) -> None:
        """Run the tasks for their effects."""
        collections.deque(self.map(stage, function, shared, items), maxlen=0)


def _call(function: Callable[[Any, Any], Any], shared: Opaque, item: Opaque) -> Any:
    with inside_task():
        return function(shared.value, item.value)


def _run_on_cluster(
    function: Callable[[Any, Any], Any],
    shared: Opaque,
    items: Sequence[Any],
    tick: Callable[[], None],
) -> Iterator[Any]:
    """Keep every thread supplied, take outcomes as they finish, and yield them in order."""
    from distributed import as_completed

    client, name = current_client(), f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
    # A task's result, unlike scattered data, is computed again if its worker dies.
    remote = client.submit(_hold, Opaque((function, shared)), pure=False)
    finishing, running, early = as_completed(loop=client.loop), dict[Any, int](), dict[int, Any]()
    submitted = yielded = early_bytes = window = 0
    measured_at, finished_since = -np.inf, 0
    try:
        while yielded < len(items):
            if (elapsed := time.monotonic() - measured_at) > _QUEUED_SECONDS:
                # Workers come and go, and short tasks need a longer queue.
                rate, measured_at, finished_since = finished_since / elapsed, time.monotonic(), 0
                window = max(_QUEUED_PER_THREAD * thread_count(), int(2 * rate * _QUEUED_SECONDS))
            if 4 * len(running) <= 3 * window and early_bytes < _MOST_EARLY_BYTES:
                numbers = range(submitted, min(submitted + window - len(running), len(items)))
                futures = client.map(
                    _call_remote,
                    [Opaque(items[number]) for number in numbers],
                    key=[f"{name}-{number}" for number in numbers],
                    priority=-submitted,
                    remote=remote,
                )
                finishing.update(futures)
                running |= zip(futures, numbers, strict=True)
                submitted = numbers.stop
            batch = finishing.next_batch()
            for future, outcome in zip(batch, client.gather(batch), strict=True):
                early[running.pop(future)] = outcome, (size := sizeof(outcome))
                early_bytes, finished_since = early_bytes + size, finished_since + 1
                tick()
            while yielded in early:
                outcome, size = early.pop(yielded)
                yielded, early_bytes = yielded + 1, early_bytes - size
                yield outcome
    except Exception:
        for future in running:
            with contextlib.suppress(Exception):
                future.exception()
        raise
    finally:
        client.cancel(list(running))


def _call_remote(item: Opaque, remote: tuple[Callable[[Any, Any], Any], Opaque]) -> Any:
    return _call(*remote, item)


def _hold(held: Opaque) -> Any:
    return held.value


def _run_locally(
    function: Callable[[Any, Any], Any],
    shared: Opaque,
    items: Sequence[Any],
    tick: Callable[[], None],
) -> Iterator[Any]:
    # Dask's local schedulers raise at the first error and leave other tasks running. So errors
    # are held here, later tasks see them and do nothing, and the batch drains.
    errors: list[BaseException] = []

    def attempt(item: Opaque) -> tuple[Any, Exception | None]:
        try:
            return None if errors else _call(function, shared, item), None
        except Exception as error:
            return None, error

    def after(key: Any, outcome: tuple[Any, Exception | None], *_: Any) -> None:
        try:
            if outcome[1]:
                raise outcome[1]
            if not errors:
                tick()
        except Exception as error:
            errors.append(error)

    if is_inside_task():
        get, threads = dask.get, 1
    elif current_client():
        get, threads = dask.threaded.get, local_threads()
    else:
        get, threads = get_scheduler() or dask.threaded.get, thread_count()
    waiting = iter(items)
    while batch := list(itertools.islice(waiting, _TASKS_PER_THREAD * threads)):
        graph = {("tiledseg", n): (attempt, Opaque(item)) for n, item in enumerate(batch)}
        outcomes = get(
            graph, list(graph), num_workers=threads, callbacks=[(None, None, None, after, None)]
        )
        if errors:
            raise errors[0]
        yield from (outcome for outcome, _ in outcomes)
