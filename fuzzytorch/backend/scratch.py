"""Working memory for CPU kernels: aligned to cache lines, and reused by each thread."""

import threading
from typing import Any

import numpy as np

CACHE_LINE = 64
LARGEST_KEPT = 16 << 20
BYTE, INT32, INDEX = np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.int64)

_local = threading.local()


def aligned_empty(size: int, dtype: Any, make: Any = np.empty) -> np.ndarray:
    length = size * np.dtype(dtype).itemsize
    raw = make(length + CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[start : start + length].view(dtype)


def keep_in(kept: dict[str, Any]) -> None:
    _local.kept = kept


def scratch(
    purpose: str, size: int, dtype: np.dtype, largest_kept: int = LARGEST_KEPT
) -> np.ndarray:
    """At least `size` elements, valid until this thread next asks for the same purpose."""
    kept = _local.__dict__.setdefault("kept", {})
    array = kept.get(purpose)
    if array is None or array.size < size or array.dtype != dtype:
        array = aligned_empty(size, dtype, np.zeros)
        if array.nbytes <= largest_kept:
            kept[purpose] = array
    return array
