import dask
import pytest
from distributed import Event

from tiledseg.pipeline.execution.executor import Executor


def first_waits_for_last(count, number):
    if number == count - 1:
        Event("last").set()
    return number if number else Event("last").wait(60) - 1


def test_a_slow_task_holds_back_no_other_and_the_order_is_kept(client):
    assert list(Executor().map("", first_waits_for_last, 300, range(300))) == list(range(300))


def nested(_, count):
    return sum(Executor().map("", pow, 2, range(count)))


def test_a_task_may_map_and_its_error_is_raised(client):
    for scheduler in ("threads", client):
        with dask.config.set(scheduler=scheduler):
            assert list(Executor().map("", nested, None, range(9))) == [2**n - 1 for n in range(9)]
            with pytest.raises(ZeroDivisionError):
                Executor().each("", divmod, 1, range(-50, 50))
