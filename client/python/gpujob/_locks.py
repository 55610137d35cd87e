"""Holding a lock where KeyboardInterrupt may strike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable
    from threading import Lock

Result = TypeVar("Result")


def holding(lock: Lock, function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `function` with the lock held.

    `with lock:` will not do: on Python 3.14 an interrupt can come between taking the lock and entering the
    block. Here `map` takes it and records that with no bytecode in between.
    """
    taken: list[bool] = []
    try:
        taken.extend(map(lock.acquire, (True,)))
        return function(*arguments)
    finally:
        if taken:
            lock.release()
