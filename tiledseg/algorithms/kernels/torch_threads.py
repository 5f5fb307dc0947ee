"""Keeping torch on the thread that calls it."""

import contextlib
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """Dask supplies the other threads, and sums in one order give the same result each time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
