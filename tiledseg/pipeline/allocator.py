"""Keeping freed memory in the process, where tiledseg owns the process.

Each chunk allocates and frees the same few dozen megabytes. glibc would hand them back to the
kernel each time, and faulting them in again costs a quarter of the run.
"""

import ctypes
import platform

# From malloc.h.
_TRIM_THRESHOLD = -1
_TOP_PAD = -2
_MMAP_MAX = -4

_HEAP_BYTES = 64 * 2**20  # A thread's own arena is made of heaps of this size.


def keep_freed_memory() -> None:
    """Tune this process's allocator, if it is glibc's."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # With less, an arena drops an empty heap whatever the threshold. One arena for all threads
        # would keep it too, but a thread would then get blocks that lie in another core's cache.
        mallopt(_TOP_PAD, _HEAP_BYTES)
        mallopt(_MMAP_MAX, 0)  # A mapped block is always handed back.
        mallopt(_TRIM_THRESHOLD, 512 * 2**20)


def dask_setup(worker: object) -> None:
    """Tune a worker that was started with ``--preload tiledseg.pipeline.allocator``."""
    keep_freed_memory()
