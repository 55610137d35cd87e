from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gpujob._dtypes import dtype_named
from gpujob._error import refusal

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from gpujob._link import Link


class Owner(Protocol):
    """What a Buffer needs of its connection."""

    def download(self, buffer: Buffer, out: NDArray[Any] | None = None) -> Any: ...
    def buffer(self, name: str) -> Buffer: ...
    def call(self, method: str, /, **params: Any) -> Any: ...


class Buffer:
    """An array on the device, which any op takes as an input and none changes.

    One without a name belongs to its connection, and is freed when it is collected. One with a `name` stays
    until it is freed or replaced, and all of the user's processes can use it.
    """

    _freed = True  # until it is whole

    def __init__(
        self, connection: Owner, link: Link, described: dict[str, Any], is_mask: bool = False
    ) -> None:
        self._connection = connection
        self._link = link
        self._key: int | str = described["buffer"]
        self.name = self._key if isinstance(self._key, str) else None
        # A name may come to stand for any other array.
        self.dtype = dtype_named(described["dtype"], is_mask and self.name is None)
        self.shape: tuple[int, ...] = tuple(described["shape"])
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self._freed = False
        if isinstance(self._key, int):
            link.tie(self, "buffer", self._key)

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Downloads it, into `out` if that is given."""
        return np.asarray(self._connection.download(self, out=out))

    def free(self) -> None:
        """Frees it now. Jobs already submitted can still read it, and freeing again does nothing."""
        freed, self._freed = self._freed, True
        if not freed and isinstance(self._key, str):
            self._connection.call("free", buffer=self.name)
        elif not freed and isinstance(self._key, int) and self._link.alive():
            self._link.call(self._link.request("free", {"buffer": self._key}))
            self._link.untie("buffer", self._key)

    def _source(self, link: Link) -> dict[str, Any]:
        """How a request on `link` names it."""
        if self._freed:
            raise refusal(f"{self!r} has been freed", "not_found")
        if self.name is None and link is not self._link:
            raise refusal(f"{self!r} {self._why_unusable()}", "not_found")
        return {"buffer": self._key}

    def _outlived_daemon(self) -> bool:
        link = self._link
        return link.ended is not None and link.ended.code != "cancelled" and not link.inherited

    def _why_unusable(self) -> str:
        if self._outlived_daemon():
            return "was lost when the daemon stopped or restarted; upload it again"
        if self._link.inherited:
            return "belongs to the parent process; give it a name to share it"
        if not self._link.ended:
            return "belongs to another connection; give it a name to share it"
        return "went with its connection, which was closed"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Buffer is on the device, so an array of it is always a copy")
        return np.asarray(self.numpy(), dtype)

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __del__(self) -> None:
        if not self._freed and isinstance(self._key, int):
            self._link.release("buffer", self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name is None:
            raise TypeError("only a named Buffer can be pickled or copied; use upload(array, name=...)")
        return self._connection.buffer, (self.name,)

    def __repr__(self) -> str:
        return f"<gpujob.Buffer {self._key!r}, {self.dtype}{list(self.shape)}>"
