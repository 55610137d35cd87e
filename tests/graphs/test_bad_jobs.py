"""Each mistake gets its code, and a message that names the step and the value."""

import numpy as np
import pytest

from graphs.model import DTYPES
from graphs.running import run
from support.daemon import Daemon
from support.wire import WireError

INPUTS = [
    np.zeros((4, 5), np.uint8),
    np.zeros(3, np.uint8),
    np.zeros((4, 5), np.float32),
    np.zeros(0, np.uint8),
]
FIRST = {"op": "scan", "axis": 0, "fn": "max", "as": "first"}

# The op, its parameters, and what the message must show.
BAD_STEPS = [
    ("map", {"expr": "x + nowhere"}, "nowhere"),
    ("map", {"expr": "x + own", "as": "own"}, "own"),
    ("map", {"expr": "x", "of": "nowhere"}, "nowhere"),
    ("map", {"expr": "x", "of": 7}, "7"),
    ("stack", {"arrays": ["x", "nowhere"]}, "nowhere"),
    *(("transpose", {"as": name}, name) for name in ("first", "x", "src", "y", "i", "pi", "sqrt", "and")),
    *(("transpose", {"as": name}, name) for name in ("Upper", "9lives", "_a", "a-b", "seventeen_letters")),
    ("transpose", {"as": ""}, '""'),
    ("map", {"expr": "x + y"}, "[3]"),
    ("map", {"expr": "x + [1, 2]"}, "[2]"),
    ("reduce", {"expr": "x * y"}, "[3]"),
    ("find", {"expr": "x > w"}, "[0]"),
    ("map", {"expr": "x", "shape": [5, 4]}, "[5,4]"),
    ("map", {"expr": "x", "shape": [5]}, "[5]"),
    ("map", {"expr": "1", "shape": [2, -3]}, "-3"),
    ("map", {"expr": "1", "shape": [1] * 9}, "shape"),
    ("map", {"expr": "x[0]"}, "column"),
    ("map", {"expr": "y[0, 0]"}, "column"),
    ("map", {"expr": "y[z]"}, "column"),
    ("map", {"expr": "y[1.0]"}, "column"),
    ("map", {"expr": "y[-1]"}, "column"),
    ("map", {"expr": "w[x]"}, "empty"),
    ("map", {"expr": "y[0:1]"}, "column"),
    ("map", {"expr": "y[x"}, "column"),
    ("map", {"expr": "(x + 1)[0, 0]"}, "column"),
    ("map", {"expr": "x + []"}, "column"),
    ("map", {"expr": "[x, 1][0]"}, "column"),
    ("map", {"expr": f"{[1] * 257}[x]"}, "256"),
    ("map", {"expr": "x + i2"}, "i2"),
    ("map", {"expr": "x + n2"}, "n2"),
    ("map", {"expr": "y + row"}, "row"),
    ("map", {"expr": "width", "shape": [1] * 5}, "width"),
    *(("slice", {"index": index}, index) for index in ("4", "-5", "::0", "a", "1.5", "1:2:3:4", "1 2")),
    *(("slice", {"index": index}, "index") for index in ("0, 0, 0", "..., ...", "0,,0", "[0, 1]", "..")),
    ("slice", {"index": "9" * 30}, "999"),
    ("slice", {"index": "None," * 7}, "8"),
    ("slice", {}, "index"),
    ("transpose", {"axes": [0, 0]}, "0"),
    ("transpose", {"axes": [1, -1]}, "1"),
    ("transpose", {"axes": [0, 2]}, "2"),
    ("transpose", {"axes": [0]}, "axes"),
    ("transpose", {"axes": [0, 1.5]}, "1.5"),
    ("reshape", {"shape": [3, 7]}, "[3,7]"),
    ("reshape", {"shape": [3, -1]}, "3"),
    ("reshape", {"shape": [-1, -1]}, "-1"),
    ("reshape", {"shape": [-4, -5]}, "-4"),
    ("reshape", {"shape": [0, -1], "of": "w"}, "-1"),
    ("stack", {"arrays": ["x", "y"]}, "[3]"),
    ("stack", {"arrays": ["x", "z"]}, "f32"),
    ("stack", {"arrays": ["x"], "axis": 3}, "3"),
    ("stack", {"arrays": []}, "arrays"),
    ("stack", {"arrays": ["x"] * 17}, "16"),
    ("concat", {"arrays": ["x", "y"]}, "[3]"),
    ("concat", {"arrays": ["x"], "axis": -3}, "-3"),
]


def refusal(client, steps, *inputs):
    with pytest.raises(WireError) as caught:
        run(client, steps, *inputs)
    return caught.value


@pytest.mark.parametrize(("op", "params", "shown"), BAD_STEPS, ids=lambda value: str(value)[:40])
def test_bad_step(client, op, params, shown):
    error = refusal(client, [FIRST, {"op": op, **params}], *INPUTS)
    assert (error.code, error.kind) == ("bad_op", 1), error
    assert op in error.message and shown in error.message
    assert run(client, [FIRST], *INPUTS).shape == (4, 5)


def test_a_name_cannot_be_used_before_its_step(client):
    error = refusal(client, [{"op": "map", "expr": "first"}, FIRST], *INPUTS)
    assert error.code == "bad_op" and "first" in error.message


def test_an_absent_input_is_no_name(client):
    for step in ({"op": "transpose", "of": "y"}, {"op": "concat", "arrays": ["y"]}):
        assert refusal(client, [step], INPUTS[0]).code == "bad_op"


def test_ranks_stay_within_0_to_8(client):
    assert refusal(client, [{"op": "stack", "arrays": ["x"]}], np.zeros((1,) * 8)).code == "bad_op"
    assert refusal(client, [{"op": "concat", "arrays": ["x"]}], np.zeros(())).code == "bad_op"


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize("op", ["blur", "greyscale", "scan", "ansv"])
def test_other_ops_send_halves_to_map(client, op, half):
    error = refusal(client, [{"op": op}], np.zeros((4, 4), DTYPES[half]))
    assert error.code == "bad_op" and "map" in error.message


def test_65_steps_are_too_many(client):
    assert "64" in refusal(client, [{"op": "transpose"}] * 65, *INPUTS).message


@pytest.mark.parametrize(
    "shape", [[2**32, 2**32], [2**62, 4], [2**63 - 1], [0, 2**40, 2**40], [2**50]], ids=str
)
def test_a_shape_that_overflows_is_too_large(client, shape):
    assert refusal(client, [{"op": "map", "expr": "i", "shape": shape}], *INPUTS).code == "too_large"


def test_a_reshape_cannot_wrap_round_to_the_right_size(client):
    error = refusal(client, [{"op": "reshape", "shape": [2**62 + 5, 4]}], *INPUTS)
    assert error.code in ("bad_op", "too_large")


def test_growing_past_the_quota_is_too_large_and_takes_no_memory():
    column = np.zeros((1 << 15, 1), np.uint8)
    growing = [
        [{"op": "map", "expr": "i", "shape": [1 << 30]}],
        [{"op": "transpose"}, {"op": "map", "expr": "x * src"}],
        [{"op": "concat", "arrays": ["x"] * 16}] * 4,
    ]
    with Daemon(memory_limit="80M") as daemon, daemon.connect() as client:
        source = client.upload(column)
        before = daemon.status()["memory"]
        for steps in growing:
            with pytest.raises(WireError, match=r"^too_large"):
                client.submit(steps, source, out={"to": "buffer"})
        after = daemon.status()["memory"]
        assert after["used"] == before["used"] and after["reserved"] <= before["reserved"]
