"""What a job should give, by NumPy and the manual alone. Expressions are parsed by Python itself."""

import ast
import functools
import math
import operator

import numpy as np

from support.wire import DTYPES as PLAIN_DTYPES

BF16 = np.dtype([("bf16", "<u2")])
DTYPES = PLAIN_DTYPES | {"f16": np.dtype("<f2"), "bf16": BF16}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.RShift: operator.rshift,
}
COMPARISONS = {ast.Lt: np.less, ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal}
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "round": np.rint}


def widened(array):
    """As an expression reads it: f32 for the 16-bit floats."""
    if array.dtype == BF16:
        return np.asarray(array["bf16"].astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def to_bf16(values):
    """Rounds once, by scaling the last of 8 significant bits to 1."""
    wide = values.astype(np.float64)
    last_place = np.maximum(np.frexp(wide)[1] - 8, -133)
    rounded = np.asarray(np.ldexp(np.rint(np.ldexp(wide, -last_place)), last_place), np.float32)
    return np.asarray(rounded.view(np.uint32) >> np.uint32(16), np.uint16).view(BF16)


def to_integers(values, dtype):
    """Rounds half to even and clamps; NaN is 0."""
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        values = np.rint(np.where(np.isnan(values), 0, values).astype(np.float64))
        low, high = values <= limits.min, values >= float(limits.max)
    else:
        low, high = values < limits.min, values > limits.max
    inside = np.where(low | high, values.dtype.type(0), values).astype(dtype)
    return np.where(low, dtype.type(limits.min), np.where(high, dtype.type(limits.max), inside))


class Expression:
    def __init__(self, text, arrays, shape=None):
        self.tree = ast.parse(text, mode="eval").body
        self.arrays = arrays
        nodes = list(ast.walk(self.tree))
        indexed = [node.value for node in nodes if isinstance(node, ast.Subscript)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        named = [arrays[node.id] for node in names if node.id in arrays] or [arrays["x"]]
        bare = [arrays[node.id].shape for node in names if node.id in arrays and node not in indexed]
        lists = [(len(node.elts),) for node in nodes if isinstance(node, ast.List) and node not in indexed]
        self.shape = np.broadcast_shapes(*(bare or [arrays["x"].shape]), *lists) if shape is None else shape
        counted = [array.dtype for array in [array for array in named if array.ndim] or named]
        is_wide = any(dtype == np.float64 or (dtype.kind in "ui" and dtype.itemsize > 2) for dtype in counted)
        self.float = np.dtype(np.float64 if is_wide or any(node.id == "i" for node in names) else np.float32)

    def values(self):
        return np.broadcast_to(self.evaluate(self.tree), self.shape)

    def stored(self, name=None):
        values = self.values()
        lone = self.tree.value if isinstance(self.tree, ast.Subscript) else self.tree
        if name:
            dtype = self.arrays["x"].dtype if name == "same" else DTYPES[name]
        elif isinstance(lone, ast.Name) and lone.id in self.arrays:
            dtype = self.arrays[lone.id].dtype
        else:
            dtype = DTYPES["u8"] if values.dtype == bool else values.dtype
        if dtype.kind in "ui":
            return to_integers(values.astype(np.int64) if values.dtype == bool else values, dtype)
        if dtype.itemsize == 2:
            values = values.astype(self.float)
        return to_bf16(values) if dtype == BF16 else values.astype(dtype)

    def common(self, *values):
        kinds = {value.dtype.kind for value in values}
        dtype = self.float if "f" in kinds else np.uint64 if "u" in kinds else np.int64
        return [value.astype(dtype) for value in values]

    def read(self, array):
        array = widened(array)
        return self.common(array if array.dtype.kind == "f" or array.itemsize == 8 else array.astype(int))[0]

    def position(self, name):
        shape, rank = self.shape, len(self.shape)
        if name == "i":
            return np.arange(math.prod(shape)).reshape(shape)
        if name == "n" or (name == "ch" and rank == 2):
            return math.prod(shape) if name == "n" else 0
        rows = rank // 4
        aliases = {"row": ("i", rows), "col": ("i", rows + 1), "ch": ("i", rows + 2)}
        aliases |= {"height": ("n", rows), "width": ("n", rows + 1)}
        kind, axis = aliases.get(name) or (name[0], int(name[1]))
        return shape[axis] if kind == "n" else np.indices(shape, sparse=True)[axis]

    def call(self, name, values):
        if name == "where":
            return np.where(values[0] != 0, *self.common(*values[1:]))
        values = self.common(*values)
        if name in ("min", "max"):
            return functools.reduce(np.minimum if name == "min" else np.maximum, values)
        (value,) = values
        if name == "int":
            return to_integers(np.trunc(value) if value.dtype.kind == "f" else value, DTYPES["i64"])
        if name in ROUNDINGS:
            return ROUNDINGS[name](value) if value.dtype.kind == "f" else value
        return getattr(np, name)(value.astype(self.float) if name == "sqrt" else value)

    def evaluate(self, node):
        return np.asarray(self._evaluate(node))

    def _evaluate(self, node):
        match node:
            case ast.Constant() | ast.List():
                return self.read(np.array(ast.literal_eval(node)))
            case ast.Name(name):
                return self.read(self.arrays[name]) if name in self.arrays else self.position(name)
            case ast.Subscript(source, index):
                array = self.evaluate(source)
                indices = map(self.evaluate, index.elts if isinstance(index, ast.Tuple) else [index])
                places = zip(indices, array.shape, strict=True)
                return array[tuple(np.clip(at, 0, size - 1).astype(int) for at, size in places)]
            case ast.UnaryOp(ast.USub(), operand):
                return -self.common(self.evaluate(operand))[0]
            case ast.UnaryOp(ast.Not(), operand):
                return self.evaluate(operand) == 0
            case ast.BinOp(left, ast.Div(), right):
                return self.evaluate(left).astype(self.float) / self.evaluate(right).astype(self.float)
            case ast.BinOp(left, op, right):
                return ARITHMETIC[type(op)](*self.common(self.evaluate(left), self.evaluate(right)))
            case ast.BoolOp(op, operands):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return functools.reduce(join, map(self.evaluate, operands))
            case ast.Compare(left, [op], [right]):
                pair = self.evaluate(left), self.evaluate(right)
                by_value = all(value.dtype.kind != "f" for value in pair)
                return COMPARISONS[type(op)](*(pair if by_value else self.common(*pair)))
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, [self.evaluate(argument) for argument in arguments])
        raise NotImplementedError(ast.unparse(node))


def reduced(expression, fn, axis):
    values = expression.values()
    if fn == "find":
        hits = values.ravel() != 0 if axis is None else np.moveaxis(values != 0, axis, -1)
        first = np.concatenate([hits, np.ones((*hits.shape[:-1], 1), bool)], -1).argmax(-1)
        return np.where(first == hits.shape[-1], -1, first)
    if fn == "sum":
        return values.sum(axis, {"f": np.float64, "u": np.uint64}.get(values.dtype.kind, np.int64))
    if fn.startswith("arg"):
        return getattr(values, fn)(axis)
    return getattr(widened(expression.stored()), fn)(axis)


def _result_of(step, arrays):
    x = arrays["x"]
    match step["op"]:
        case "map":
            return Expression(step["expr"], arrays, step.get("shape")).stored(step.get("dtype"))
        case "reduce" | "find":
            return reduced(Expression(step["expr"], arrays), step.get("fn", "find"), step.get("axis"))
        case "scan":
            return np.maximum.accumulate(x, step["axis"], x.dtype)
        case "slice":
            return eval(f"x[{step['index']}]", {"x": x})
        case "transpose":
            return x.transpose(step.get("axes"))
        case "reshape":
            return x.reshape(step["shape"])
    join = np.stack if step["op"] == "stack" else np.concatenate
    return join([arrays[name] for name in step["arrays"]], step.get("axis", 0))


def name_inputs(inputs):
    return dict(zip("xyzw", inputs, strict=False), src=inputs[0])


def seen_by(step, values):
    """The values by name, as that step sees them."""
    return values | {"x": values[step.get("of", "x")]}


def record(step, values, result):
    values["x"] = values[step.get("as", "x")] = result


def result_of(step, arrays):
    with np.errstate(all="ignore"):
        return np.array(_result_of(step, seen_by(step, arrays)), order="C")
