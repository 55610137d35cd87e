"""The ops on images and windows, whose every result depends on the elements near it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpujob._inputs import as_weights, in_colours
from gpujob._steps import unless
from gpujob.dask._blocks import as_blocks, plan, run_step, run_whole

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from dask.array import Array
    from numpy.typing import ArrayLike, DTypeLike

    from gpujob._ops import Alpha, Border, Filter, Fit, Order, Padding, Standard, Statistic, Weighting
    from gpujob.dask._blocks import Step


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


def resize(
    x: ArrayLike,
    *,
    width: int | None = None,
    height: int | None = None,
    fit: Fit = "stretch",
    filter: Filter = "bicubic",
    box: Sequence[float] | None = None,
    alpha: Weighting = "plain",
) -> Array:
    """Scales an image, or each of a batch's. An image is brought into one block."""
    images = as_blocks(in_colours(x))
    step = {"op": "resize", "width": width, "height": height, "filter": filter, "box": box, "alpha": alpha}
    step["fit"] = unless(fit, "stretch")
    dtype, shape = planned = plan(step, images)
    if images.ndim < 4:
        whole: Array = run_whole(step, [images.rechunk(-1)], planned)
        return whole
    if images.npartitions > images.numblocks[0]:
        images = images.rechunk(("auto", -1, -1, -1))
    result: Array = images.map_blocks(
        partial(run_step, step),
        chunks=(images.chunks[0], *((size,) for size in shape[1:])),
        meta=np.empty((0,) * 4, dtype),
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


def _by_overlap(x: ArrayLike, step: Step, reach: Callable[[], ArrayLike]) -> Array:
    """Runs a step on blocks that overlap, so that only the array's edge is a border.

    Once the step is known to be right, `reach` tells how far it reads along its axes, or along each.
    """
    needs_pixels = step["axis"] is None or step.get("alpha") is not None
    array = _with_whole_pixels(x) if needs_pixels else as_blocks(in_colours(x))
    dtype, _ = planned = plan(step, array)
    if array.npartitions == 1:
        whole: Array = run_whole(step, [array], planned)
        return whole

    usual_axes = [1, 2] if array.ndim == 4 else [0, 1][: array.ndim]
    depths = np.zeros(array.ndim, int)
    depths[np.array(usual_axes if step["axis"] is None else step["axis"], int, ndmin=1)] = reach()
    wide = array.rechunk(tuple(map(_merged, array.chunks, depths.tolist())))
    depths[np.equal(wide.numblocks, 1)] = 0
    done = wide.map_overlap(
        partial(run_step, step),
        depth=tuple(depths.tolist()),
        boundary=tuple("periodic" if depth and step["border"] == "wrap" else "none" for depth in depths),
        meta=np.empty((0,) * array.ndim, dtype),
    )
    result: Array = done.rechunk(array.chunks)
    return result


def blur(
    x: ArrayLike,
    *,
    radius: int | Sequence[int] | None = None,
    sigma: float | Sequence[float] | None = None,
    border: Border = "inside",
    axis: int | Sequence[int] | None = None,
    alpha: Weighting = "plain",
) -> Array:
    """Blurs a signal, an image, a batch, or any array along `axis`."""

    def reach() -> ArrayLike:
        if radius is not None:
            return radius
        return 1 if sigma is None else [int(4 * one + 0.5) for one in np.ravel(sigma)]

    step = {"op": "blur", "radius": radius, "sigma": sigma, "border": border, "axis": axis}
    return _by_overlap(x, {**step, "alpha": unless(alpha, "plain")}, reach)


def window(
    x: ArrayLike,
    *,
    fn: Statistic = "median",
    radius: int | Sequence[int] | None = None,
    length: int | Sequence[int] | None = None,
    center: bool | Sequence[bool] = False,
    axis: int | Sequence[int] | None = None,
    border: Border = "inside",
    skip_nan: bool = False,
    min_count: int = 1,
    ddof: int = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """Gives a statistic of the box around each element."""

    def reach() -> ArrayLike:
        if length is None:
            return 1 if radius is None else radius
        depths: ArrayLike = np.where(center, np.array(length) // 2, np.array(length) - 1)
        return depths

    box = {"radius": radius, "length": length, "center": center, "axis": axis, "border": border}
    rule = {"fn": fn, "skip_nan": skip_nan, "min_count": min_count, "ddof": ddof, "dtype": dtype}
    return _by_overlap(x, {"op": "window", **box, **rule}, reach)


def convolve(
    x: ArrayLike,
    kernel: ArrayLike,
    *,
    correlate: bool = False,
    axis: int | Sequence[int] | None = None,
    border: Padding = "replicate",
    dtype: DTypeLike | None = None,
) -> Array:
    """Convolves with a kernel, which is computed at once if it is a Dask array."""
    weights = as_weights(kernel)
    step = {"op": "convolve", "correlate": correlate, "axis": axis, "border": border, "dtype": dtype}
    return _by_overlap(x, {**step, "kernel": weights}, lambda: np.array(weights.shape) // 2)
