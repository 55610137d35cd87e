"""map, reduce and find by the device's clock, as multiples of the floor."""

import statistics
import subprocess
import time

import numpy as np

from measure import Floor, Table, run_us, verdict
from support.daemon import program

COUNT = 1 << 28
SIDE = 1 << 14
F32_BYTES = 4 * COUNT
U8_COUNT = 1 << 30
# 24 well-mixed bits for each index.
NOISE = "((((i + {seed}) * 0x9e3779b97f4a7c15) ^ (i >> 7)) * 0xd6e8feb86659fd93 >> 40)"


def mapping(expr, **parameters):
    return {"op": "map", "expr": expr, **parameters}


def reducing(**parameters):
    return {"op": "reduce", **parameters}


class Bench:
    def __init__(self, client, floor):
        self.client, self.floor = client, floor
        title = "map, reduce and find, on 2^28 f32 unless said"
        self.table = Table(title, "Work", "µs", "× floor", "CUB × floor", "Must", "Aim")

    def noise(self, like, dtype, seed=0):
        """A buffer shaped like another: floats below 1, or any u8."""
        expr = NOISE.format(seed=seed) + (" / 2**24" if dtype == "f32" else " & 255")
        reply = self.client.submit([mapping(expr, dtype=dtype)], like, out={"to": "buffer"})
        return {"buffer": reply["buffer"]}

    def zeros(self, *shape):
        return self.client.upload(np.zeros(shape, np.uint8))

    def row(self, name, step, inputs, moved, must=None, aim=None, peer_us=None):
        floor, us = self.floor(moved), run_us(self.client, [step], *inputs)
        limit = must and verdict(must, us <= must * floor)
        self.table.row(name, round(us), us / floor, peer_us and peer_us / floor, limit, aim and str(aim))
        return us

    def floats(self, cub):
        square = self.zeros(SIDE, SIDE)
        x, y = self.noise(square, "f32"), self.noise(square, "f32", seed=COUNT)
        self.row("`map` `x*x`", mapping("x*x"), [x], 2 * F32_BYTES, 1.05, 1.0, cub["square"])
        self.row("`map` `x+y`", mapping("x+y"), [x, y], 3 * F32_BYTES, 1.05, 1.0, cub["add"])
        self.row("`map` `x**2`", mapping("x**2"), [x], 2 * F32_BYTES, 1.5, 1.05)
        self.row("`map` `sin(x)`", mapping("sin(x)"), [x], 2 * F32_BYTES)
        for name, step, peer in (
            ("sum", reducing(), "sum"),
            ("argmin", reducing(fn="argmin"), "argmin"),
            ("sum of `x*x`", reducing(expr="x*x"), "sum_of_squares"),
        ):
            self.row(f"`reduce` {name}", step, [x], F32_BYTES, 1.08, 1.0, cub[peer])
        for axis in (0, 1):
            self.row(
                f"`reduce` sum along axis {axis} of 16384²", reducing(axis=axis), [x], F32_BYTES, 2.5, 1.2
            )
        self.searches(x)

    def searches(self, x):
        step = {"op": "find", "expr": "x > 2"}
        missed_us = self.row("`find`, no hit", step, [x], F32_BYTES, 1.08)
        hit = COUNT // 100 - 1
        planted = self.client.submit(
            [mapping(f"where(i == {hit}, 3, x)", dtype="f32")], x, out={"to": "buffer"}
        )
        planted = {"buffer": planted["buffer"]}
        assert self.client.run([step], planted) == hit
        tenth = round(missed_us / 10 / self.floor(F32_BYTES), 3)
        self.row("`find`, one hit at the end of the first 1%", step, [planted], F32_BYTES, tenth)

    def narrow(self):
        rows = COUNT // 4
        x = self.noise(self.zeros(rows, 3), "f32")
        self.row("`reduce` sum along axis 0 of `[2^26, 3]`", reducing(axis=0), [x], rows * 3 * 4, 2.5, 1.2)

    def octets(self):
        x = self.noise(self.zeros(U8_COUNT), "u8")
        for expr in ("255-x", "x//3"):
            self.row(
                f"`map` `{expr}`, 2^30 u8 to u8", mapping(expr, dtype="u8"), [x], 2 * U8_COUNT, 1.5, 1.05
            )
        self.row("`reduce` sum, 2^30 u8", reducing(), [x], U8_COUNT, 1.5, 1.05)


def first_use(client):
    """Each divisor has a kernel of its own, and the clock gives ones that no earlier run has cached."""
    x = client.upload(np.arange(1000, dtype=np.int64))
    fresh = time.time_ns() // 1000

    def milliseconds(divisor):
        start = time.perf_counter()
        client.run([mapping(f"x // {divisor}")], x)
        return 1000 * (time.perf_counter() - start)

    table = Table("A small `map`, from request to reply", "Its kernel is", "ms")
    for name in ("not yet compiled", "in memory"):
        table.row(name, statistics.median(milliseconds(fresh + n) for n in range(5)))


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("\nexpressions: skipped, no GPU")
        return
    lines = subprocess.check_output([program("peer_cub")], text=True).splitlines()
    cub = {name: float(us) for name, us in map(str.split, lines)}
    with daemon.connect() as client, Floor() as floor:
        bench = Bench(client, floor)
        bench.floats(cub)
        bench.narrow()
        bench.octets()
        first_use(client)
