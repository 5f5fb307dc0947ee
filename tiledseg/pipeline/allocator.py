"""Keeping freed memory in the process, where tiledseg owns the process.

Each chunk allocates and frees the same few dozen megabytes. glibc would hand them back to the
kernel each time, and faulting them in again costs a quarter of the run.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From malloc.h.


def keep_freed_memory() -> None:
    """Tune this process's allocator, if it is glibc's."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)  # A thread's own arena shrinks whatever the threshold.
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 256 * 2**20)


def dask_setup(worker: object) -> None:
    """Tune a worker that was started with ``--preload tiledseg.pipeline.allocator``."""
    keep_freed_memory()
