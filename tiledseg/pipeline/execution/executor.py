"""Running a stage's tasks on the current Dask scheduler, a bounded number at a time."""

import collections
import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler

from tiledseg.pipeline.execution.resources import (
    current_client,
    is_inside_task,
    local_threads,
    thread_count,
)
from tiledseg.progress import Progress, Step, silent

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_TASKS_PER_THREAD = 32
_log = logging.getLogger("tiledseg")


class Opaque:
    """Carries a value through a Dask graph, which would otherwise search and rebuild it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Executor:
    """Maps functions over items, and reports progress.

    `locally` keeps work off a cluster, and `serially` keeps it on the calling thread.
    """

    def __init__(
        self, progress: Progress = silent, locally: bool = False, serially: bool = False
    ) -> None:
        self.progress, self._locally, self._serially = progress, locally, serially

    def quiet(self) -> "Executor":
        """Return this executor without its progress, for a stage that reports its own."""
        return Executor(locally=self._locally, serially=self._serially)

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
            if self._serially:
                yield from (function(shared, item) for item in items)
                return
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
    return function(shared.value, item.value)


def _run_on_cluster(
    function: Callable[[Any, Any], Any],
    shared: Opaque,
    items: Sequence[Any],
    tick: Callable[[], None],
) -> Iterator[Any]:
    client = current_client()
    # A task's result, unlike scattered data, is computed again if its worker dies.
    remote = client.submit(_hold, shared, pure=False)
    waiting, running = iter(items), collections.deque[Any]()
    try:
        for number in range(len(items)):
            if number % _TASKS_PER_THREAD == 0:  # Workers come and go.
                window = 4 * thread_count()
            running.extend(
                client.submit(_call, function, remote, Opaque(item), pure=False, priority=-number)
                for item in itertools.islice(waiting, max(window - len(running), 0))
            )
            outcome = running[0].result()
            running.popleft()
            tick()
            yield outcome
    except Exception:
        for future in running:
            with contextlib.suppress(Exception):
                future.exception()
        raise
    finally:
        client.cancel(list(running))


def _hold(shared: Opaque) -> Opaque:
    return shared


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
