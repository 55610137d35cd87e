"""Random jobs that are valid, from a seed."""

import math
import random

import numpy as np

from graphs import model

SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 16, 33]
LARGE_SHAPES = [
    (1031, 517),
    (1024, 512),
    (431, 397, 3),
    (3, 224, 224, 3),
    (5, 129, 67, 4),
    (70, 65, 96),
    (2**19 + 3,),
]
MOST_ELEMENTS = 1 << 21
# Among them are names of the language that are newer than `as`, which it hides. None of those is used here.
NAMES = ["a", "b", "mean", "t_1", "tan", "i7", "sixteen_letters_", "e"]
FLOATS = ["0.5", "2.25", "0.1", "1e3", "0.485", "7.0"]
WRAPPING = "9223372036854775807"


def random_array(seed, shape, dtype, wide=False):
    """Small numbers, or with `wide` the dtype's whole range, NaN and infinities included."""
    source = np.random.default_rng(seed)
    if dtype.kind in "ui":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if wide else (max(limits.min, -20), 100)
        return np.asarray(source.integers(low, high, shape, dtype, endpoint=True))
    values = np.asarray(source.normal(0, 30, shape))
    if wide:
        odd = source.choice([np.nan, np.inf, -np.inf, 1e-6, 65520, 1e30], shape)
        values = np.where(source.random(shape) < 0.05, odd, values)
    with np.errstate(over="ignore"):
        return model.to_bf16(values) if dtype == model.BF16 else values.astype(dtype)


def is_integer(array):
    return array.dtype.kind in "ui"


def is_varied(array):
    sample = model.widened(array.reshape(-1)[:: array.size // 500 + 1])
    return len(np.unique(sample)) > 2


class RandomJob:
    """Has `inputs` and `steps`. No step uses more than three arrays beside x, so each can be a job."""

    def __init__(self, seed, large=False):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        shape = self.pick(LARGE_SHAPES) if large else self.small_shape()
        dtype = list(model.DTYPES.values())[seed % len(model.DTYPES)]
        self.inputs = [random_array(seed, shape, dtype, self.chance(0.25))]
        for _ in range(self.random.randrange(4)):
            other = dtype if self.chance(0.4) else self.pick(list(model.DTYPES.values()))
            numbers = self.random.randrange(1 << 30)
            self.inputs.append(random_array(numbers, self.related_shape(shape), other, self.chance(0.15)))

        self.values, self.steps = model.name_inputs(self.inputs), []
        kinds = [self.map] * 6 + [self.slice, self.transpose] * 2
        kinds += [self.reshape, self.join, self.join, self.exact_reduce, self.scan]
        length = self.random.randint(2, 5 if large else 7)
        while len(self.steps) < length:
            self.add(self.pick(kinds))
        if self.chance(0.3):
            self.add(self.reduce)

    def chance(self, probability):
        return self.random.random() < probability

    def small_shape(self):
        rank = self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 7])
        shape = [self.pick(SIZES if rank < 5 else SIZES[:5]) for _ in range(rank)]
        if rank and self.chance(0.07):
            shape[self.random.randrange(rank)] = 0
        return tuple(shape)

    def related_shape(self, shape):
        if self.chance(0.6):
            return shape if self.chance(0.7) else (self.pick([3, 100, 256]),)
        return tuple(self.pick([size, size, 1]) for size in shape[self.random.randint(0, len(shape)) :])

    def add(self, kind):
        """A kind gives None where it does not suit the arrays at hand."""
        naming = {"of": self.pick(list(self.values))} if self.chance(0.15) else {}
        self.arrays = model.seen_by(naming, self.values)
        self.x = self.arrays["x"]
        if (step := kind()) is None:
            return
        if self.chance(0.5):
            naming["as"] = self.pick([name for name in NAMES if name not in self.values])
        step |= naming
        result = model.result_of(step, self.values)
        # A result with few values would hide the faults of the steps before it.
        is_dull = kind != self.reduce and is_varied(self.values["x"]) and not is_varied(result)
        if result.ndim <= 7 and result.size <= MOST_ELEMENTS and not (is_dull and self.chance(0.9)):
            self.steps.append(step)
            model.record(step, self.values, result)

    def others(self, suits=lambda array: True):
        names = [name for name, array in self.arrays.items() if name != "x" and suits(array)]
        return self.random.sample(names, min(len(names), 3))

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    # Layout

    def axis_index(self, size):
        if size and self.chance(0.2 if size < 50 else 0.05):
            return str(self.random.randrange(-size, size))
        step = self.pick(["", "", "", ":-1", ":-1", ":2", ":-2", ":3"])
        margin = size // 3 if self.chance(0.9) else size + 2
        low, high = self.random.randint(0, margin), -1 - self.random.randint(0, margin)
        ends = [low - size * self.chance(0.2), high + (size + 1) * self.chance(0.5)]
        start, stop = (end if self.chance(0.5) else "" for end in ends[:: -1 if "-" in step else 1])
        return f"{start}:{stop}{step}"

    def slice(self):
        parts = [self.axis_index(size) for size in self.x.shape]
        first, last = sorted(self.random.randint(0, len(parts)) for _ in range(2))
        if self.chance(0.3) or not parts:
            parts[first:last] = ["..."]
        elif self.chance(0.3):
            del parts[max(last, 1) :]
        if self.chance(0.2):
            parts.insert(self.random.randint(0, len(parts)), "None")
        return {"op": "slice", "index": self.pick([",", ", "]).join(parts)}

    def transpose(self):
        rank = self.x.ndim
        axes = [axis - rank * self.chance(0.2) for axis in self.random.sample(range(rank), rank)]
        return {"op": "transpose"} | ({"axes": axes} if self.chance(0.8) else {})

    def reshape(self):
        shape, left = [], self.x.size
        for _ in range(self.random.randrange(4)):
            shape.append(
                self.pick([size for size in (*range(1, 9), *self.x.shape) if size and left % size == 0])
            )
            left //= shape[-1]
        if left != 1 or self.chance(0.5):
            shape.insert(self.random.randint(0, len(shape)), self.pick([left, -1]))
        return {"op": "reshape", "shape": shape}

    def join(self):
        op = self.pick(["stack", "concat"]) if self.x.ndim else "stack"
        axis = self.axis(self.x.ndim + (op == "stack"))

        def outline(array):
            return array.shape if op == "stack" else np.delete(array.shape, axis).tolist()

        def suits(array):
            return (array.dtype, array.ndim) == (self.x.dtype, self.x.ndim) and outline(array) == outline(
                self.x
            )

        count = self.pick([1, 2, 2, 3, 3, 4, 16 if self.x.size < 100 else 2])
        return {"op": op, "arrays": self.random.choices(["x", *self.others(suits)], k=count), "axis": axis}

    def scan(self):
        """An op that is never fused."""
        if self.x.ndim and is_integer(self.x):
            return {"op": "scan", "fn": "max", "axis": self.axis(self.x.ndim)}

    # Expressions, each as its text and whether it is surely an integer

    def position(self):
        rank = len(self.shape)
        names = ["n", "i", *(f"{kind}{axis}" for kind in "iiin" for axis in range(rank))]
        return self.pick(names + ["row", "col", "ch", "height", "width"] * (2 <= rank <= 4))

    def list_of(self, length):
        numbers = FLOATS if (floats := self.chance(0.6)) else ["1", "2", "3", "17", "300"]
        items = (self.pick(["", "", "-"]) + self.pick(numbers) for _ in range(length))
        return f"[{', '.join(items)}]", not floats

    def index(self, axis, size):
        at = f"i{axis}" if axis < len(self.shape) and self.chance(0.7) else self.position()
        forms = [at, at, f"{at} - 1", f"{at} + 1", f"({at} + 2) % {size}", f"{size - 1} - {at}", f"{at} // 2"]
        forms += [
            f"{at} * 3 - 4",
            f"{at} * {WRAPPING}",
            f"{at} + 4294967296",
            str(self.random.randint(0, size)),
        ]
        by_data = [name if is_integer(self.arrays[name]) else f"int({name})" for name in self.bare]
        return self.pick(forms + by_data * 2)

    def look_up(self, names):
        names = [name for name in names if self.arrays[name].ndim and self.arrays[name].size]
        if not names or self.chance(0.15):
            text, integer = self.list_of(5)
            return f"{text}[{self.index(0, 5)}]", integer
        array = self.arrays[name := self.pick(names)]
        indices = (self.index(axis, size) for axis, size in enumerate(array.shape))
        return f"{name}[{', '.join(indices)}]", is_integer(array)

    def constant(self):
        return (self.pick(FLOATS), False) if self.chance(0.4) else (self.pick(["2", "3", "7", "255"]), True)

    def combine(self, left, right):
        (a, a_is_integer), (b, b_is_integer) = left, right
        integer = a_is_integer and b_is_integer
        forms = ["({} + {})", "({} - {})", "({} * {})"] * 3 + ["min({}, {})", "max({}, {})"]
        forms += ["where({0} < {1}, {0}, 9)", "(({} >= {}) + 1)"]
        if integer:
            forms += ["({} // {})", "({} % {})", "({} ^ {})", "({} & {})", "(({} >> 2) | {})"]
        text, integer = (
            (f"({a} / {b})", False) if self.chance(0.12) else (self.pick(forms).format(a, b), integer)
        )
        if self.chance(0.2):
            function = self.pick(["abs", "-", "floor", "round", "int", "sqrt"])
            if function == "sqrt":
                return f"sqrt(abs({text}))", False
            return f"{function}({text})", integer or function == "int"
        return text, integer

    def expression(self, shape=None):
        """Sets `shape` too, which is the given one if there is one."""
        usable = ["x", *self.others()]
        self.bare, self.shape = [], shape or ()
        for name in usable:
            try:
                joint = np.broadcast_shapes(self.shape, self.arrays[name].shape)
            except ValueError:
                continue
            fits = math.prod(joint) <= MOST_ELEMENTS if shape is None else joint == shape
            if fits and self.chance(0.8 if name == "x" else 0.5):
                self.bare.append(name)
                self.shape = joint
        if not self.bare and shape is None:
            self.shape = self.x.shape

        leaves = [(name, is_integer(self.arrays[name])) for name in self.bare]
        if self.shape and 0 < self.shape[-1] <= 8 and self.chance(0.25):
            leaves += [self.list_of(self.shape[-1]), self.constant()]
        while not leaves or self.chance(0.35):
            leaves.append(self.look_up(usable) if self.chance(0.6) else (self.position(), True))
        if self.chance(0.6) or leaves[0][0].startswith("["):
            leaves.append(self.constant())
        self.random.shuffle(leaves)
        while len(leaves) > 1:
            leaves.insert(0, self.combine(leaves.pop(), leaves.pop()))
        truths = ["{} < 20", "not {}", "isfinite({})", "{0} != 3 and {0} >= 0"]
        return self.pick(truths).format(leaves[0][0]) if self.chance(0.08) else leaves[0][0]

    def map(self):
        step = {"op": "map"}
        if self.chance(0.15):
            grown = (self.pick([2, 3]), *(self.pick([1, 4]) if n == 1 else n for n in self.x.shape[-6:]))
            step["shape"] = grown if self.chance(0.5) or self.x.size > 1 << 16 else self.small_shape()
        step["expr"] = self.expression(step.get("shape"))
        if self.chance(0.5):
            step["dtype"] = self.pick([*model.DTYPES, "same", "same", "f16", "f32"])
        return step

    def reduce(self, functions=("sum", "sum", "min", "max", "argmin", "argmax", "find")):
        step = {"op": "reduce", "fn": self.pick(functions), "expr": self.expression()}
        if self.shape and self.chance(0.6):
            step["axis"] = self.axis(len(self.shape))
        if step["fn"] == "find":
            del step["fn"]
            return step | {"op": "find", "expr": f"({step['expr']}) >= 60"}
        return step if step["fn"] == "sum" or 0 not in self.shape else None

    def exact_reduce(self):
        return self.reduce(["min", "max", "argmax"])
