"""The ops whose every result depends on a few nearby elements."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpujob._inputs import in_colours
from gpujob.dask._blocks import as_blocks, plan, run_step, run_whole
from gpujob.dask._expression import Expression

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dask.array import Array
    from numpy.typing import ArrayLike, DTypeLike

    from gpujob._ops import Alpha, Border, Order, Standard
    from gpujob.dask._blocks import Block, Step
    from gpujob.dask._expression import Part


def _map_block(step: Step, part: Part, *blocks: Block) -> Block:
    return run_step(
        {**step, "expr": part.text, "shape": None if step["shape"] is None else part.shape}, *blocks
    )


def map(
    x: ArrayLike,
    *others: ArrayLike,
    expr: str,
    dtype: DTypeLike | None = None,
    shape: int | Sequence[int] | None = None,
) -> Array:
    """Evaluates an expression for each element. Positions and sizes are those of the whole result."""
    inputs = [as_blocks(value) for value in (x, *others)]
    step = {"op": "map", "expr": expr, "dtype": dtype, "shape": shape}
    element, sizes = planned = plan(step, *inputs)
    expression = Expression(expr, inputs, sizes, shape_is_given=shape is not None)
    if expression.is_one_job:
        result: Array = run_whole(step, inputs, planned)
    else:
        result = expression.each_block("map", partial(_map_block, step), expression.chunks, element)
    return result


def _with_whole_pixels(x: ArrayLike) -> Any:
    image = as_blocks(in_colours(x))
    return image.rechunk({image.ndim - 1: -1}) if image.ndim > 2 else image


def greyscale(
    x: ArrayLike,
    *,
    weights: Standard | Sequence[float] = "bt601",
    order: Order = "rgb",
    alpha: Alpha = "drop",
) -> Array:
    """Turns an image or a batch grey."""
    image = _with_whole_pixels(x)
    step = {"op": "greyscale", "weights": weights, "order": order, "alpha": alpha}
    dtype, shape = plan(step, image)
    place = image.ndim - (image.ndim > 2)  # the axes before the channels
    result: Array = image.map_blocks(
        partial(run_step, step),
        chunks=(*image.chunks[:place], *((size,) for size in shape[place:])),
        drop_axis=list(range(len(shape), image.ndim)),
        meta=np.empty((0,) * len(shape), dtype),
    )
    return result


def _merged(sizes: Sequence[int], least: int) -> tuple[int, ...]:
    """Joins neighbouring chunks until each has `least` elements, or there is one."""
    merged = [0]
    for size in sizes:
        if merged[-1] >= max(least, 1):
            merged.append(0)
        merged[-1] += size
    if len(merged) > 1 and merged[-1] < least:
        merged[-2:] = [sum(merged[-2:])]
    return tuple(merged)


def blur(
    x: ArrayLike, *, radius: int | None = None, sigma: float | None = None, border: Border = "inside"
) -> Array:
    """Blurs a signal, an image or a batch. Blocks overlap, so only the array's edge is a border."""
    image = _with_whole_pixels(x)
    step = {"op": "blur", "radius": radius, "sigma": sigma, "border": border}
    planned = plan(step, image)
    if image.npartitions == 1:
        whole: Array = run_whole(step, [image], planned)
        return whole
    reach = int(radius if radius is not None else 1 if sigma is None else 4 * sigma + 0.5)
    axes = (1, 2) if image.ndim == 4 else range(min(image.ndim, 2))
    wide = image.rechunk({axis: _merged(image.chunks[axis], reach) for axis in axes})
    split = [axis in axes and count > 1 for axis, count in enumerate(wide.numblocks)]
    blurred = wide.map_overlap(
        partial(run_step, step),
        depth=tuple(reach if is_split else 0 for is_split in split),
        boundary=tuple("periodic" if is_split and border == "wrap" else "none" for is_split in split),
        meta=np.empty((0,) * image.ndim, image.dtype),
    )
    result: Array = blurred.rechunk(image.chunks)
    return result
