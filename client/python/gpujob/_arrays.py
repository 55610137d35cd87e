"""Between NumPy's dtypes and the daemon's, and copying arrays quickly."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from gpujob._error import refusal

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from numpy.typing import ArrayLike, DTypeLike, NDArray

DTYPES: dict[str, np.dtype[Any]] = {
    f"{code[0]}{8 * int(code[1])}": np.dtype(f"<{code}")
    for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
_WIDENED: dict[np.dtype[Any], str] = {np.dtype(bool): "u8", np.dtype("<f2"): "f32"}
_SUPPORTED = "uint8 to uint64, int8 to int64, float32 or float64"

_BYTES_PER_THREAD = 2 << 20
_MOST_THREADS = 6


def as_array(value: ArrayLike) -> NDArray[Any]:
    if type(value).__name__ == "MaskedArray":  # by name, since numpy.ma is slow to import
        raise refusal(
            "an input is a masked array, whose mask would be lost; pass its .filled() or .compressed()"
        )
    try:
        return np.asarray(value)
    except ValueError as error:
        raise refusal(f"an input is no array: {error}") from error


def input_name(dtype: np.dtype[Any]) -> str:
    """The daemon's dtype that an input is sent as."""
    if name := NAMES.get(dtype):
        return name
    if dtype.kind in "buif" and (name := (NAMES | _WIDENED).get(dtype.newbyteorder("<"))):
        return name
    raise refusal(f"an input is {dtype}; it must be bool, float16, {_SUPPORTED}")


def chosen_name(dtype: DTypeLike) -> str:
    """The daemon's name for a dtype that the caller asks for."""
    if isinstance(dtype, str) and dtype in ("u8", "i8"):
        kind = "uint" if dtype == "u8" else "int"
        raise refusal(f'dtype "{dtype}" is 64 bits in NumPy and 8 in gpujobd; say "{kind}8" or "{kind}64"')
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        return NAMES[np.dtype(dtype)]
    except (TypeError, KeyError):
        raise refusal(f"dtype is {dtype!r}; it must be {_SUPPORTED}") from None


@functools.cache
def _copiers() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    return ThreadPoolExecutor(_MOST_THREADS - 1, "gpujob-copy")


os.register_at_fork(after_in_child=_copiers.cache_clear)


def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Converts as it copies. One core cannot keep up with the link to a GPU, so large copies are split."""
    parts = min(target.nbytes // _BYTES_PER_THREAD, _MOST_THREADS)
    if parts > 1:
        parts = min(parts, len(os.sched_getaffinity(0)))
    if parts <= 1:
        np.copyto(target, source)
        return
    axis = next(axis for axis, size in enumerate(target.shape) if size >= parts or size == max(target.shape))
    first, *others = zip(
        np.array_split(target, parts, axis), np.array_split(source, parts, axis), strict=True
    )
    try:
        copies = [_copiers().submit(np.copyto, *pair) for pair in others]
    except RuntimeError:  # no threads to be had, as when the interpreter is exiting
        np.copyto(target, source)
        return
    np.copyto(*first)
    for pending in copies:
        pending.result()
