"""Running a job whole and step by step, and holding both against the model."""

import re

import numpy as np

from graphs import model


def upload(client, array):
    return client.upload(array, dtype=model.DTYPE_NAMES[array.dtype])


def array_in(reply):
    return np.frombuffer(reply["data"], model.DTYPES[reply["dtype"]]).reshape(reply["shape"])


def run(client, steps, *inputs):
    return array_in(client.submit(steps, *(upload(client, array) for array in inputs)))


def on_its_own(step, values):
    """A step as a job, in which the values that it names are y, z and w; and that job's inputs."""
    values, names = model.seen_by(step, values), {"x": "x"}

    def renamed(name):
        if name in values and name not in names:
            names[name] = "xyzw"[len(names)]
        return names.get(name, name)

    alone = {key: value for key, value in step.items() if key not in ("as", "of")}
    if "expr" in step:
        alone["expr"] = re.sub(r"\b[a-z]\w*", lambda found: renamed(found[0]), step["expr"])
    if "arrays" in step:
        alone["arrays"] = [renamed(name) for name in step["arrays"]]
    return alone, [values[name] for name in names]


def run_alone(client, step, buffers):
    alone, inputs = on_its_own(step, buffers)
    return {"buffer": client.submit([alone], *inputs, out={"to": "buffer"})["buffer"]}


def rounding_allowed(step, arrays):
    """Only a sum of floats depends on its order."""
    if (step["op"], step.get("fn")) != ("reduce", "sum"):
        return 0
    with np.errstate(all="ignore"):
        values = model.Expression(step["expr"], model.seen_by(step, arrays)).values()
    return 1e-12 * np.abs(values[np.isfinite(values)]).sum(dtype=float) if values.dtype.kind == "f" else 0


def assert_equal(actual, expected, tolerance, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if tolerance:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(model.widened(actual), model.widened(expected), what)


def describe(steps, arrays):
    types = (f"{name} {model.DTYPE_NAMES[array.dtype]}{list(array.shape)}" for name, array in arrays.items())
    return f"{steps} on {', '.join(types)}"


def check_job(client, steps, *inputs):
    """Each step alone equals NumPy and its plan; the whole job has those bits, and changes no input."""
    sources = [upload(client, array) for array in inputs]
    arrays, buffers = model.name_inputs(inputs), model.name_inputs(sources)
    whole = describe(steps, arrays)
    planned = client.call("plan", {"in": sources, "steps": steps})
    for step, plan in zip(steps, planned["steps"], strict=True):
        buffer = run_alone(client, step, buffers)
        alone, tolerance = array_in(client.call("download", buffer)), rounding_allowed(step, arrays)
        assert_equal(alone, model.result_of(step, arrays), tolerance, describe(step, arrays))
        assert (model.DTYPES[plan["dtype"]], tuple(plan["shape"])) == (alone.dtype, alone.shape), whole
        model.record(step, buffers, buffer)
        model.record(step, arrays, alone)

    fused = array_in(client.submit(steps, *sources))
    assert_equal(fused, alone, tolerance, whole)
    assert tolerance or fused.tobytes() == alone.tobytes(), whole
    for source, array in zip(sources, inputs, strict=True):
        assert client.call("download", source)["data"] == array.tobytes(), whole
    return fused
