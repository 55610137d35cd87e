"""Running an expression block by block."""

from __future__ import annotations

import functools
import math
import re
from typing import TYPE_CHECKING, Any

from gpujob.dask._blocks import Graph, corners, da, key_of

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    import numpy as np

    from gpujob.dask._blocks import Block, Chunks, Index


def _flat_index(start: Index, block: Index, whole: Index) -> str:
    """An expression for the index in the whole array of a block's element `i`."""
    strides = [math.prod(whole[axis + 1 :]) for axis in range(len(whole))]
    terms = ["i", str(sum(first * stride for first, stride in zip(start, strides, strict=True)))]
    # Each time that i runs off an axis of the block, it skips the rest of that axis.
    for axis in range(1, len(whole)):
        if skipped := (whole[axis] - block[axis]) * strides[axis]:
            terms.append(f"i//{math.prod(block[axis:])}*{skipped}")
    return f"({'+'.join(terms)})"


class Expression:
    """An expression and its inputs, chunked alike. `shape` is that of its values, which is not empty."""

    def __init__(self, text: str, inputs: Sequence[Any], shape: Index) -> None:
        self._text = text
        self.shape = shape
        self.chunks: Chunks = next(array.chunks for array in inputs if array.shape == shape)
        self._inputs = [self._aligned(array) for array in inputs]

    def _aligned(self, array: Any) -> Any:
        if array.shape == self.shape:
            return array.rechunk(self.chunks)
        # One of another shape is not named, so only its place and its dtype matter.
        return da.zeros((), dtype=array.dtype) if array.ndim else array

    def each_block(
        self, op: str, function: functools.partial[Block], chunks: Chunks, dtype: np.dtype[Any]
    ) -> Any:
        """An array of `function(text, start, *blocks)`, where `text` is the expression for that block."""
        graph = Graph(op, self._inputs, self._text, function.args)
        for index, start in corners(self.chunks):
            sizes = tuple(along[place] for along, place in zip(self.chunks, index, strict=True))
            text = re.sub(r"\bi\b", _flat_index(start, sizes, self.shape), self._text)
            task: Callable[..., Block] = functools.partial(function, text, start)
            graph.add("block", index, task, *(key_of(array, index) for array in self._inputs))
        return graph.array(chunks, dtype)
