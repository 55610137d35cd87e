"""The CUDA back end where a device lacks a feature, or the loader does not find the toolkit."""

import os
import re
import subprocess

import numpy as np
import pytest

from support.daemon import Daemon, program, wait_until
from support.rig import MIB, noise
from support.service import need

FEATURES = ["memory-pools", "host-pointers"]


def test_nvrtc_compiles_with_the_toolkit_off_the_loaders_path(tmp_path):
    compiler = program("compile_kernel")
    if not compiler.exists():
        pytest.skip("this build has no CUDA")
    headers = subprocess.check_output(
        [need("readelf"), "-l", compiler], text=True, env=os.environ | {"LC_ALL": "C"}
    )
    loader = re.search(r"interpreter: (.*)\]", headers)[1]
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run([loader, "--inhibit-cache", compiler], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 1000


@pytest.fixture(params=[*FEATURES, ",".join(FEATURES)])
def lacking(request, daemon, monkeypatch):
    if daemon.status()["backend"] != "cuda":
        pytest.skip("the fallbacks need a GPU")
    monkeypatch.setenv("GPUJOBD_CUDA_WITHOUT", request.param)
    with Daemon(backend="cuda", memory_limit="512M") as limited:
        assert all(f"using the GPU without {name}\n" in limited.stderr() for name in request.param.split(","))
        yield limited


@pytest.mark.parametrize("size", [1000, 37 * MIB + 5])
def test_jobs_are_right_without_a_feature(lacking, size):
    x = noise(size)
    add_one = [{"op": "map", "expr": "x + 1", "dtype": "u16"}]
    with lacking.connect() as client:
        np.testing.assert_array_equal(client.run(add_one, x[: 8 * MIB]), x[: 8 * MIB].astype(np.uint16) + 1)

        # From one part of a pinned region to another, neither on a piece's edge.
        region, memory = client.attach_memory(3 * size + 200)
        memory[64 : 64 + size] = x
        start = (size + 191) // 64 * 64
        client.submit(
            add_one,
            {"dtype": "u8", "shape": [size], "region": region, "offset": 64},
            out={"to": "region", "region": region, "offset": start},
        )
        np.testing.assert_array_equal(np.frombuffer(memory, np.uint16, size, start), x.astype(np.uint16) + 1)

        kept = client.upload(x)
        assert client.submit([{"op": "reduce"}], kept)["value"] == x.sum(dtype=np.uint64)
        assert client.call("status")["memory"]["reserved"] >= size
    wait_until(lambda: lacking.status()["memory"]["used"] == 0)
    if "memory-pools" in os.environ["GPUJOBD_CUDA_WITHOUT"]:
        wait_until(lambda: lacking.status()["memory"]["reserved"] == 0)
