"""Copying large arrays on several threads, since one core cannot keep up with the link to a GPU.

concurrent.futures is no use here: an interrupt can leave its locks held, and every later copy would hang.
"""

from __future__ import annotations

import _thread
import functools
import os
import sys
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from typing import TypeAlias

    from numpy.typing import NDArray

    Outcomes: TypeAlias = SimpleQueue[Exception | None]
    Parts: TypeAlias = SimpleQueue[tuple[NDArray[Any], NDArray[Any], Outcomes]]

_BYTES_PER_THREAD = 2 << 20
_MOST_THREADS = 6


def _copy_parts(parts: Parts) -> None:
    while True:
        target, source, outcomes = parts.get()
        failure = None
        try:
            np.copyto(target, source)
        except Exception as error:
            failure = error
        del target, source  # they keep their regions from being reused
        outcomes.put(failure)


@functools.cache
def _queue_of_copiers() -> Parts | None:
    """None where no threads are to be had, as when the interpreter is exiting."""
    parts: Parts = SimpleQueue()
    try:
        for _ in range(_MOST_THREADS - 1):
            _thread.start_new_thread(_copy_parts, (parts,))
    except RuntimeError:
        return None
    return parts


os.register_at_fork(after_in_child=_queue_of_copiers.cache_clear)


def copy_array(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Converts as it copies."""
    count = min(target.nbytes // _BYTES_PER_THREAD, _MOST_THREADS)
    if count > 1:
        count = min(count, len(os.sched_getaffinity(0)))
    if count <= 1 or sys.is_finalizing() or (parts := _queue_of_copiers()) is None:
        np.copyto(target, source)
        return
    axis = next(axis for axis, size in enumerate(target.shape) if size >= count or size == max(target.shape))
    first, *others = zip(
        np.array_split(target, count, axis), np.array_split(source, count, axis), strict=True
    )
    outcomes: Outcomes = SimpleQueue()
    for pair in others:
        parts.put((*pair, outcomes))
    np.copyto(*first)
    for _ in others:
        if failure := outcomes.get():
            raise failure
