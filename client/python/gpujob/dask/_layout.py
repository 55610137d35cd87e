"""The layout ops. They compute nothing, so once the daemon has checked one, Dask does it with no GPU."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

import numpy as np

from gpujob._steps import INPUT_NAMES, index_text, joining_step
from gpujob.dask._blocks import as_blocks, da, plan

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dask.array import Array
    from numpy.typing import ArrayLike

    from gpujob._steps import SliceIndex


def _axis_index(text: str) -> Any:
    parts = [None if part in ("", "None") else part for part in "".join(text.split()).split(":")]
    if parts == ["..."]:
        return ...
    numbers = [None if part is None else int(part) for part in parts]
    return builtins.slice(*numbers) if len(numbers) > 1 else numbers[0]


def slice(x: ArrayLike, index: SliceIndex) -> Array:
    """Crops, flips, thins or picks."""
    array, text = as_blocks(x), index_text(index)
    dtype, shape = plan({"op": "slice", "index": text}, array)
    axes = [_axis_index(part) for part in text.split(",") if part.strip()]
    # Dask misreads a backward range that starts before its axis does, which selects nothing.
    part: Array = da.empty(shape, dtype=dtype, chunks=-1) if 0 in shape else array[tuple(axes)]
    return part


def transpose(x: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Reorders the axes."""
    array = as_blocks(x)
    plan({"op": "transpose", "axes": axes}, array)
    reordered: Array = da.transpose(array, None if axes is None else np.array(axes, int, ndmin=1).tolist())
    return reordered


def reshape(x: ArrayLike, shape: int | Sequence[int]) -> Array:
    """Gives the same elements another shape."""
    array = as_blocks(x)
    _, sizes = plan({"op": "reshape", "shape": shape}, array)
    try:
        reshaped: Array = array.reshape(sizes)
    except NotImplementedError:  # Dask only merges axes, or splits them
        reshaped = array.ravel().reshape(sizes)
    return reshaped


def _join(op: str, x: Any, others: Sequence[Any], arrays: Sequence[str] | None, axis: int) -> Array:
    step, values = joining_step(op, x, others, arrays, axis)
    inputs = [as_blocks(value) for value in values]
    plan(step, *inputs)
    named = dict(zip(INPUT_NAMES, inputs, strict=False), src=inputs[0])
    listed = [named[name] for name in np.atleast_1d(step["arrays"])]
    joined: Array = da.stack(listed, axis) if op == "stack" else da.concatenate(listed, axis)
    return joined


def stack(
    x: ArrayLike | Sequence[ArrayLike], *others: ArrayLike, arrays: Sequence[str] | None = None, axis: int = 0
) -> Array:
    """Joins arrays along a new axis."""
    return _join("stack", x, others, arrays, axis)


def concat(
    x: ArrayLike | Sequence[ArrayLike], *others: ArrayLike, arrays: Sequence[str] | None = None, axis: int = 0
) -> Array:
    """Joins arrays end to end."""
    return _join("concat", x, others, arrays, axis)
