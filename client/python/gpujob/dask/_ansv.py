"""ansv, as a search to the left along the last axis; the other cases are turned to face that way.

A block's leftovers are its elements with no match inside it. Its frontier is those that a later block can
see, because nothing after them is as extreme. The blocks' extremes tell which frontiers can hold a block's
matches (for one line, at most two on average), and the leftovers visit those, nearest first. So no task holds
more than two blocks' worth of elements.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpujob.dask._blocks import Graph, as_blocks, corners, da, gpu, key_of, ones_along, plan, run_whole

if TYPE_CHECKING:
    from dask.array import Array
    from numpy.typing import ArrayLike, DTypeLike

    from gpujob._ops import Comparison, Nearest, Side
    from gpujob.dask._blocks import Block, Step

_COMPARE: dict[str, np.ufunc] = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


class _Search(NamedTuple):
    cmp: Comparison
    result: Nearest
    dtype: np.dtype[Any]
    length: int  # of a whole line
    mirrored: bool

    @property
    def or_equal(self) -> Comparison:
        return "le" if self.cmp in ("lt", "le") else "ge"


class _Columns(NamedTuple):
    """Some places along a block's lines."""

    places: Block  # in the whole line
    values: Block


class _Leftovers(NamedTuple):
    columns: _Columns
    unsettled: Block
    match_place: Block  # -1 until there is a match
    match_value: Block


def _unmatched(block: Block, side: Side, cmp: Comparison, start: int) -> tuple[_Columns, Block]:
    """The columns in which some line has a number without a match, and which of their elements those are."""
    steps: list[Step] = [
        {"op": "ansv", "side": side, "cmp": cmp, "axis": -1},
        {"op": "map", "expr": "x < 0 and src == src"},
    ]
    lonely = gpu().run(steps, block).view(bool)
    places = np.flatnonzero(lonely.reshape(-1, block.shape[-1]).any(axis=0))
    return _Columns(places + start, block[..., places]), lonely[..., places]


def _frontier(search: _Search, start: int, block: Block) -> _Columns:
    return _unmatched(block, "right", search.or_equal, start)[0]


def _leftovers(search: _Search, start: int, block: Block) -> _Leftovers:
    columns, unsettled = _unmatched(block, "left", search.cmp, start)
    return _Leftovers(columns, unsettled, np.full(unsettled.shape, -1), columns.values)


def _settle(search: _Search, left: _Leftovers, frontier: _Columns) -> _Leftovers:
    size = frontier.places.size
    if size == 0 or not left.unsettled.any():
        return left
    joined = np.concatenate([frontier.values, left.columns.values], axis=-1)
    nearest = gpu().ansv(joined, cmp=search.cmp, axis=-1)[..., size:]
    found = left.unsettled & (nearest >= 0)  # in the frontier, since leftovers have no match in their block
    nearest = np.where(found, nearest, 0)
    return _Leftovers(
        left.columns,
        left.unsettled & ~found,
        np.where(found, frontier.places[nearest], left.match_place),
        np.where(found, np.take_along_axis(frontier.values, nearest, axis=-1), left.match_value),
    )


def _solve(search: _Search, start: int, block: Block, left: _Leftovers | None = None) -> Block:
    wants_values = search.result == "value"
    answers: Block = gpu().ansv(block, cmp=search.cmp, result="value" if wants_values else "index", axis=-1)
    if not wants_values:
        np.add(answers, start, out=answers, where=answers >= 0)
    if left is not None:
        columns, matches = left.columns.places - start, left.match_value if wants_values else left.match_place
        answers[..., columns] = np.where(left.match_place >= 0, matches, answers[..., columns])
    if search.result == "distance":
        answers = np.arange(start, start + block.shape[-1]) - answers
    elif search.result == "index" and search.mirrored:
        np.subtract(search.length - 1, answers, out=answers, where=answers >= 0)
    return answers.astype(search.dtype, copy=False)


def _blocks_to_visit(search: _Search, extremes: Block, block: int) -> list[int]:
    """`extremes` has one row for each line and one column for each block. NaN, which is no extreme, compares
    false."""
    own, earlier = extremes[:, block : block + 1], extremes[:, :block][:, ::-1]
    best_between = (np.fmin if search.or_equal == "le" else np.fmax).accumulate(earlier, axis=1)[:, :-1]
    needed = ~np.isnan(earlier) & ~np.isnan(own)
    is_hidden = _COMPARE[search.or_equal](best_between, earlier[:, 1:])
    all_are_settled = _COMPARE[search.cmp](best_between, own)
    needed[:, 1:] &= ~(is_hidden | all_are_settled)
    return [block - 1 - int(distance) for distance in np.flatnonzero(needed.any(axis=0))]


def _extreme(cmp: Comparison, block: Block) -> Block:
    fn = "min" if cmp in ("lt", "le") else "max"
    return np.expand_dims(gpu().run([{"op": "reduce", "fn": fn, "axis": -1, "skip_nan": True}], block), -1)


def _compute_extremes(lines: Any, cmp: Comparison) -> Block:
    chunks = ones_along(lines.chunks, [lines.ndim - 1])
    graph = Graph("extremes", [lines], cmp)
    for index, _start in corners(lines.chunks):
        graph.add("block", index, partial(_extreme, cmp), key_of(lines, index))
    return np.asarray(graph.array(chunks, lines.dtype).compute())


def _search_left(search: _Search, lines: Any, extremes: Block | None) -> Any:
    graph = Graph("ansv", [lines], search)
    frontiers = {}
    for index, corner in corners(lines.chunks):
        block, start, left = key_of(lines, index), corner[-1], []
        frontiers[index] = graph.add("frontier", index, partial(_frontier, search, start), block)
        if extremes is not None and index[-1] > 0:
            spans = zip(corner[:-1], lines.chunks, index, strict=False)
            row = extremes[tuple(slice(first, first + sizes[place]) for first, sizes, place in spans)]
            left = [graph.add("leftovers", index, partial(_leftovers, search, start), block)]
            for other in _blocks_to_visit(search, row.reshape(-1, row.shape[-1]), index[-1]):
                frontier = frontiers[(*index[:-1], other)]
                left = [graph.add("settle", (*index, other), partial(_settle, search), *left, frontier)]
        graph.add("block", index, partial(_solve, search, start), block, *left)
    return graph.array(lines.chunks, search.dtype)


def ansv(
    x: ArrayLike,
    *,
    side: Side = "left",
    cmp: Comparison = "lt",
    result: Nearest = "index",
    dtype: DTypeLike | None = None,
    axis: int | None = None,
) -> Array:
    """All nearest smaller values.

    Where lines span several blocks, calling this computes `x` once, for the extremes that shape the graph; so
    persist an input that is costly to make.
    """
    array = as_blocks(x)
    step = {"op": "ansv", "side": side, "cmp": cmp, "result": result, "dtype": dtype, "axis": axis}
    element, _ = planned = plan(step, array)
    if array.npartitions == 1:
        whole: Array = run_whole(step, [array], planned)
        return whole
    lines = array.ravel() if axis is None else da.moveaxis(array, axis, -1)
    extremes = _compute_extremes(lines, cmp) if lines.numblocks[-1] > 1 else None

    def facing(mirrored: bool) -> Any:
        direction = (..., slice(None, None, -1 if mirrored else 1))
        search = _Search(cmp, result, element, lines.shape[-1], mirrored)
        answers = _search_left(search, lines[direction], None if extremes is None else extremes[direction])
        return da.moveaxis(answers[direction], -1, axis or 0)

    found: Array = da.stack([facing(False), facing(True)]) if side == "both" else facing(side == "right")
    return found
