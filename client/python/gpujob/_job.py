"""One job, from the caller's arrays to a request, and from its reply to a result."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from gpujob._buffer import Buffer
from gpujob._copying import copy_array
from gpujob._dtypes import BOOL, dtype_named, name_of, sent_dtype
from gpujob._error import Error, refusal
from gpujob._inputs import as_array, in_colours
from gpujob._link import pack
from gpujob._regions import lease_of, lend
from gpujob._steps import gives_mask, gives_scalar, may_outgrow_inputs, starts_on_an_image

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeAlias

    from numpy.typing import ArrayLike, NDArray

    from gpujob._buffer import Owner
    from gpujob._link import Link, Request
    from gpujob._regions import Lease, Pool, Slot
    from gpujob._steps import Step

    Input: TypeAlias = ArrayLike | Buffer
    ArrayType: TypeAlias = tuple[np.dtype[Any], tuple[int, ...]]

INLINE_BYTES = 64 << 10  # above this, copying through the socket costs more than a region does
_ALIGNMENT = 256
_CACHED_PLANS = 256
_SCHEDULING = ("priority", "deadline_ms", "label")


class Options(TypedDict, total=False):
    """What every job takes; `Connection.run` describes them."""

    keep: bool
    name: str | None
    out: NDArray[Any] | None
    priority: Literal["low", "normal", "high"] | None
    deadline_ms: float | None
    label: str | None
    timeout: float | None


def _operand(value: Input, steps: list[Step]) -> NDArray[Any] | Buffer:
    if isinstance(value, Buffer):
        return value
    return as_array(in_colours(value) if starts_on_an_image(steps) else value)


def _is_mask(operand: NDArray[Any] | Buffer) -> bool:
    return isinstance(operand, Buffer) and operand.dtype == BOOL


def _type_of(operand: NDArray[Any] | Buffer) -> dict[str, Any]:
    dtype = operand.dtype if isinstance(operand, Buffer) else sent_dtype(operand.dtype)
    return {"dtype": name_of(dtype), "shape": operand.shape}


def _check_out(out: NDArray[Any], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if out.shape != shape or dtype not in (out.dtype, out.dtype.newbyteorder("<")):
        raise refusal(f"out is {out.dtype}{list(out.shape)}; the result is {dtype}{list(shape)}")


class Job:
    staging: Lease | None = None
    slot: Slot | None = None
    result_is_staged = False

    def __init__(self, steps: list[Step], inputs: Sequence[Input], options: Options) -> None:
        self.steps = steps  # from wire_steps
        self.inputs = [x if type(x) is np.ndarray else _operand(x, steps) for x in inputs]
        self.is_mask = gives_mask(steps, map(_is_mask, self.inputs))
        self.options = options
        self.out = options.get("out")
        self.timeout = options.get("timeout")
        self.keep = options.get("keep") or options.get("name") is not None
        if options:
            self._check_options()

    def _check_options(self) -> None:
        if unknown := self.options.keys() - Options.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        if self.out is None:
            return
        if self.keep:
            raise refusal("out= and keep= or name= each say where the result goes; give one")
        if not isinstance(self.out, np.ndarray):
            hint = ", such as a CPU tensor's .numpy()" if hasattr(self.out, "__dlpack__") else ""
            raise refusal(f"out is a {type(self.out).__name__}; it must be a NumPy array{hint}")
        if not self.out.flags.writeable:
            raise refusal("out is read-only; it must be a writable NumPy array")

    def _needs_plan(self) -> bool:
        """Whether the result's size must be known beforehand, to find it a place."""
        if self.keep or self.out is not None:
            return not self.keep
        if gives_scalar(self.steps):
            return False
        may_broadcast = len(self.inputs) > 1 and len({x.shape for x in self.inputs if x.shape}) > 1
        if may_broadcast or may_outgrow_inputs(self.steps):
            return True
        # A name may have been given to a larger array since.
        return any(x.nbytes > INLINE_BYTES or (isinstance(x, Buffer) and x.name) for x in self.inputs)

    def is_quick(self) -> bool:
        """Whether `request` will neither wait for the daemon nor copy much."""
        small = all(isinstance(x, Buffer) or x.nbytes <= INLINE_BYTES // 2 for x in self.inputs)
        return small and not self._needs_plan()

    def plan(self, link: Link, cache: dict[bytes, ArrayType]) -> ArrayType:
        sources = [x._source(link) if isinstance(x, Buffer) and x.name else _type_of(x) for x in self.inputs]
        params = {"in": sources, "steps": self.steps}
        key = pack((params, self.is_mask))
        if planned := cache.get(key):
            return planned
        reply = link.call(link.request("plan", params), self.timeout)
        planned = dtype_named(reply["dtype"], self.is_mask), tuple(reply["shape"])
        if len(cache) >= _CACHED_PLANS:
            cache.clear()
        if not any("buffer" in source for source in sources):
            cache[key] = planned
        return planned

    def request(self, link: Link, pool: Pool, plans: dict[bytes, ArrayType], blocking: bool) -> Request:
        """Copies the inputs, except those that the daemon can read where they lie."""
        sources: list[dict[str, Any]] = []
        large: list[tuple[NDArray[Any], dict[str, Any]]] = []
        staged_bytes = 0
        for operand in self.inputs:
            if isinstance(operand, Buffer):
                sources.append(operand._source(link))
                continue
            source = _type_of(operand)
            sources.append(source)
            dtype = sent_dtype(operand.dtype)
            if place := self._place_of(operand, dtype, link, blocking):
                source.update(place)
            elif (size := operand.size * dtype.itemsize) <= INLINE_BYTES:
                source["data"] = operand.astype(dtype, copy=False).tobytes()
            else:
                source["offset"] = staged_bytes
                staged_bytes += -(-size // _ALIGNMENT) * _ALIGNMENT
                large.append((operand, source))

        out, result_bytes = self._output(link, plans)
        if large or result_bytes:
            # The result overwrites the copies of the inputs.
            self.staging = pool.take(max(staged_bytes, result_bytes))
            region = self.staging.region.id_on(link, self.timeout)
            for operand, source in large:
                source["region"] = region
                copy = self.staging.array(sent_dtype(operand.dtype), operand.shape, source["offset"])
                copy_array(copy, operand)
            if result_bytes:
                self.result_is_staged = True
                out = {"to": "region", "region": region}
        return link.request(*self._message(sources, out), keep_alive=self)

    def _place_of(
        self, array: NDArray[Any], dtype: np.dtype[Any], link: Link, blocking: bool
    ) -> dict[str, Any] | None:
        """Where the daemon sees an array, if it can use it there as `dtype`."""
        lease = lease_of(array)
        if not (lease and array.size and array.flags.c_contiguous and array.dtype in (dtype, BOOL)):
            return None
        # An earlier result passes for an ordinary array, which its owner may change once `submit` returns.
        if lease.pool is not None and not blocking:
            return None
        region = lease.region
        return {"region": region.id_on(link, self.timeout), "offset": array.ctypes.data - region.address}

    def _output(self, link: Link, plans: dict[bytes, ArrayType]) -> tuple[dict[str, Any] | None, int]:
        """The request's `out`, or else how many bytes of staging the result needs."""
        if self.keep:
            return {"to": "buffer", "name": self.options.get("name")}, 0
        if not self._needs_plan():
            return None, 0
        dtype, shape = self.plan(link, plans)
        if self.out is not None:
            _check_out(self.out, dtype, shape)
            if place := self._place_of(self.out, dtype, link, blocking=False):
                return {"to": "region", **place, "room": self.out.nbytes}, 0
        size = math.prod(shape) * dtype.itemsize
        return None, size if size > INLINE_BYTES else 0

    def _message(self, sources: list[dict[str, Any]], out: dict[str, Any] | None) -> tuple[str, object]:
        params: dict[str, Any] = {"in": sources, "steps": self.steps}
        if self.options:
            params.update((key, value) for key, value in self.options.items() if key in _SCHEDULING)
        # Plain transfers go by their own methods, which the job log shows.
        if not self.steps and len(sources) == 1 and len(params) == 2:
            if self.keep and "buffer" not in sources[0]:
                return "upload", {**sources[0], "name": self.options.get("name")}
            if not self.keep and "buffer" in sources[0]:
                return "download", {**sources[0], "out": out}
        if out:
            params["out"] = out
        return "submit", params

    def explain(self, error: Error) -> Error:
        """A copy of an error, with what the daemon cannot know about a name that it lacks."""
        lost = [x for x in self.inputs if isinstance(x, Buffer) and x.name and x._outlived_daemon()]
        if error.code == "not_found" and lost:
            return refusal(f"{error.message}. {lost[0]!r} {lost[0]._why_unusable()}", error.code)
        return Error(*error.args)

    def result(self, connection: Owner, link: Link, reply: dict[str, Any]) -> Any:
        staging, self.staging = self.staging, None
        if self.keep:
            return Buffer(connection, link, reply, self.is_mask)
        dtype, shape = dtype_named(reply["dtype"], self.is_mask), tuple(reply["shape"])
        if self.out is not None:
            _check_out(self.out, dtype, shape)  # a named input may have been replaced since the plan
        if staging and self.result_is_staged:
            array = staging.array(dtype, shape)
            if self.out is None and lend(staging, array.nbytes):
                return array
        elif "data" not in reply:
            return self.out
        elif not shape and self.out is None:
            return np.frombuffer(reply["data"], dtype)[0]
        else:
            array = np.frombuffer(reply["data"], dtype).reshape(shape)
        target = np.empty(shape, dtype) if self.out is None else self.out
        copy_array(target, array)
        return target
