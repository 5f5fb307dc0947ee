"""The one way in which kernels are compiled, and the memory that they run fastest on."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numpy.typing import DTypeLike

Function = TypeVar("Function", bound=Callable[..., object])

Llvm: TypeAlias = Any
"""What numba and llvmlite hand to code that emits LLVM: contexts, builders, types and values."""

# Serial and GIL-free, so that Dask supplies the parallelism. No fastmath: it lets a sum's order,
# and so its bits, depend on where a pixel lies in its tile. The numpy error model drops the
# zero-division branch that would keep loops from vectorising.
# No kernel is passed as a value, so none needs a C wrapper, which takes time to compile.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on first call, and keep the machine code on disk where possible.

    Numba's cache notices edits to the kernel's own file only, so kernels call no compiled
    code in other files but `simd`, `interpolation` and `union_find`. After editing those, delete
    the cache.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable, as in a read-only container.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Mark a helper whose body must land inside its caller's loop for that loop to vectorise."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def intrinsic(function: Callable[..., Llvm]) -> Callable[..., Llvm]:
    """Make a function that emits LLVM code callable from kernels, without its first parameter."""
    return numba.extending.intrinsic(function)


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an array that starts on a cache line; a vector across two loads at half the speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 64, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(spare.data))
    return np.ndarray(shape, dtype, buffer=spare, offset=-address % 64)


def aligned(array: np.ndarray) -> np.ndarray:
    """Return a copy in an `empty_aligned` array."""
    copy = empty_aligned(array.shape, array.dtype)
    copy[:] = array
    return copy


def by_rows(array: np.ndarray) -> np.ndarray:
    """Return an array whose last axis is contiguous, as `simd` needs; a copy only if need be."""
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)
