"""Between NumPy's dtypes and the daemon's."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

import numpy as np

from gpujob._error import refusal

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

BOOL = np.dtype(bool)
_DTYPES: dict[str, np.dtype[Any]] = {
    f"{code[0]}{8 * int(code[1])}": np.dtype(f"<{code}")
    for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
}
# Stands in for bfloat16, which NumPy lacks. As a record, it cannot be taken for a number by mistake.
_BFLOAT16_BITS = np.dtype([("bfloat16", "<u2")])
_NAMES = {dtype: name for name, dtype in _DTYPES.items()} | {BOOL: "u8", _BFLOAT16_BITS: "bf16"}
_SENT_AS = {dtype: dtype for dtype in _NAMES} | {BOOL: _DTYPES["u8"], _DTYPES["f16"]: _DTYPES["f32"]}
_SUPPORTED = "uint8 to uint64, int8 to int64, float16, bfloat16, float32 or float64"


@functools.cache
def _bfloat16() -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        return _BFLOAT16_BITS
    return dtype


def dtype_named(name: str, is_mask: bool = False) -> np.dtype[Any]:
    """NumPy's dtype for one of the daemon's."""
    return BOOL if is_mask else _bfloat16() if name == "bf16" else _DTYPES[name]


def name_of(dtype: np.dtype[Any]) -> str:
    """The daemon's dtype with the same bytes, or "" if there is none."""
    return _NAMES.get(dtype) or ("bf16" if dtype.name == "bfloat16" and dtype.isnative else "")


def sent_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What an input on the host is converted to."""
    if (sent := _SENT_AS.get(dtype)) is not None:
        return sent
    if dtype.kind in "buif" and (sent := _SENT_AS.get(dtype.newbyteorder("<"))) is not None:
        return sent
    if name_of(dtype):
        return dtype
    raise refusal(f"an input is {dtype}; it must be bool, {_SUPPORTED}")


def chosen_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """A dtype that the caller asks for, in NumPy's terms or the daemon's."""
    if isinstance(dtype, str) and dtype in ("u8", "i8"):
        kind = "uint" if dtype == "u8" else "int"
        raise refusal(f'dtype "{dtype}" is 64 bits in NumPy and 8 in gpujobd; say "{kind}8" or "{kind}64"')
    if isinstance(dtype, str) and (dtype in _DTYPES or dtype in ("bf16", "bfloat16")):
        return dtype_named(dtype.replace("float", "f"))
    try:
        if name_of(chosen := np.dtype(dtype)):
            return chosen
    except (TypeError, ValueError):
        pass
    raise refusal(f"dtype is {dtype!r}; it must be bool, {_SUPPORTED}")
