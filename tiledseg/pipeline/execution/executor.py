"""Running a stage's tasks on the current Dask scheduler, a bounded number at a time."""

import collections
import contextlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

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

if TYPE_CHECKING:
    from distributed import Client, Future

Value = TypeVar("Value")
Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_TASKS_PER_THREAD = 32  # In one graph of a local scheduler.
_QUEUED_PER_THREAD = 4
_QUEUED_SECONDS = 0.25
_MOST_EARLY_BYTES = 2**27  # Of outcomes that wait for an earlier task's.
_log = logging.getLogger("tiledseg")


class Opaque(Generic[Value]):
    """Carries a value through a Dask graph, which would otherwise search and rebuild it."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Executor:
    """Maps functions over items, and reports progress.

    `locally` keeps work off a cluster. Within a task, work stays on the task's thread.
    """

    def __init__(self, progress: Progress = silent, locally: bool = False) -> None:
        self.progress = progress
        self._locally = locally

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

        if not items:
            return
        _log.debug("%s begins", stage)
        self.progress(Step(stage, 0, len(items)))
        client = None if self._locally else current_client()
        if client:
            yield from _run_on_cluster(client, function, Opaque(shared), items, tick)
        else:
            yield from _run_locally(function, Opaque(shared), items, tick)

    def each(
        self,
        stage: str,
        function: Callable[[Shared, Item], object],
        shared: Shared,
        items: Sequence[Item],
    ) -> None:
        """Run the tasks for their effects."""
        collections.deque(self.map(stage, function, shared, items), maxlen=0)


def _call(
    function: Callable[[Shared, Item], Outcome], shared: Opaque[Shared], item: Opaque[Item]
) -> Outcome:
    with inside_task():
        return function(shared.value, item.value)


class _QueueLength:
    """How many tasks a cluster should hold. Workers come and go, and short tasks need more."""

    def __init__(self) -> None:
        self.finished = 0  # Since it was last measured.
        self._measured_at = -np.inf
        self._length = 0

    def now(self) -> int:
        elapsed = time.monotonic() - self._measured_at
        if elapsed > _QUEUED_SECONDS:
            rate = self.finished / elapsed
            self.finished = 0
            self._measured_at = time.monotonic()
            self._length = max(_QUEUED_PER_THREAD * thread_count(), int(2 * rate * _QUEUED_SECONDS))
        return self._length


def _run_on_cluster(
    client: "Client",
    function: Callable[[Shared, Item], Outcome],
    shared: Opaque[Shared],
    items: Sequence[Item],
    tick: Callable[[], None],
) -> Iterator[Outcome]:
    """Keep every thread supplied, take outcomes as they finish, and yield them in order."""
    from distributed import as_completed

    name = f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
    # A task's result, unlike scattered data, is computed again if its worker dies.
    remote = client.submit(_hold, Opaque((function, shared)), pure=False)
    finishing = as_completed(loop=client.loop)
    queue_length = _QueueLength()
    running: dict[Future, int] = {}
    early: dict[int, tuple[Outcome, int]] = {}  # By number, with their bytes.
    submitted = yielded = early_bytes = 0
    try:
        while yielded < len(items):
            length = queue_length.now()
            if 4 * len(running) <= 3 * length and early_bytes < _MOST_EARLY_BYTES:
                numbers = range(submitted, min(submitted + length - len(running), len(items)))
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
                size = sizeof(outcome)
                early[running.pop(future)] = outcome, size
                early_bytes += size
                queue_length.finished += 1
                tick()
            while yielded in early:
                outcome, size = early.pop(yielded)
                early_bytes -= size
                yielded += 1
                yield outcome
    except Exception:
        for future in running:
            with contextlib.suppress(Exception):
                future.exception()
        raise
    finally:
        client.cancel(list(running))


def _call_remote(
    item: Opaque[Item], remote: tuple[Callable[[Shared, Item], Outcome], Opaque[Shared]]
) -> Outcome:
    function, shared = remote
    return _call(function, shared, item)


def _hold(held: Opaque[Value]) -> Value:
    return held.value


class _Attempt(NamedTuple):
    outcome: object = None
    error: Exception | None = None


def _run_locally(
    function: Callable[[Shared, Item], Outcome],
    shared: Opaque[Shared],
    items: Sequence[Item],
    tick: Callable[[], None],
) -> Iterator[Outcome]:
    # Dask's local schedulers raise at the first error and leave other tasks running. So errors
    # are held here, later tasks see them and do nothing, and the batch drains.
    errors: list[Exception] = []

    def attempt(item: Opaque[Item]) -> _Attempt:
        if errors:
            return _Attempt()
        try:
            return _Attempt(outcome=_call(function, shared, item))
        except Exception as error:
            return _Attempt(error=error)

    def after_task(key: object, done: _Attempt, *_: object) -> None:
        if done.error:
            errors.append(done.error)
        elif not errors:
            try:
                tick()
            except Exception as error:
                errors.append(error)

    if is_inside_task():
        get, threads = dask.get, 1
    elif current_client():
        get, threads = dask.threaded.get, local_threads()
    else:
        get, threads = get_scheduler() or dask.threaded.get, thread_count()
    callbacks = [(None, None, None, after_task, None)]  # The fourth is Dask's ``posttask``.
    waiting = iter(items)
    while batch := list(itertools.islice(waiting, _TASKS_PER_THREAD * threads)):
        graph = {("tiledseg", n): (attempt, Opaque(item)) for n, item in enumerate(batch)}
        attempts = get(graph, list(graph), num_workers=threads, callbacks=callbacks)
        if errors:
            raise errors[0]
        yield from (done.outcome for done in attempts)
