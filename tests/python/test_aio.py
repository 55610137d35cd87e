import asyncio
import inspect

import numpy as np
import pytest

import gpujob
import gpujob.aio


def test_has_every_method_of_the_blocking_connection():
    blocking, awaitable = gpujob.Connection, gpujob.aio.Connection
    for name in {name for name in dir(blocking) if not name.startswith("_")} - {"submit"}:
        signatures = [inspect.signature(getattr(kind, name)) for kind in (blocking, awaitable)]
        assert signatures[0] == signatures[1]


def test_jobs_of_any_size_run_together(daemon):
    async def main():
        async with gpujob.aio.connect(daemon.socket) as gpu:
            arrays = [np.full(100_000 if n % 5 == 0 else 10, float(n)) for n in range(30)]
            for array, blurred in zip(arrays, await asyncio.gather(*map(gpu.blur, arrays)), strict=True):
                np.testing.assert_allclose(blurred, array)

    asyncio.run(main())


def test_buffers_shared_arrays_and_errors(daemon):
    async def main():
        gpu = await gpujob.aio.connect(daemon.socket)
        before = await gpu.buffers()
        buffer, out = await gpu.upload([3, 1, 2]), await gpu.empty(3, np.int64)
        assert await gpu.scan(buffer, fn="min", out=out) is out
        assert (out.tolist(), await gpu.reduce(buffer)) == ([3, 1, 1], 6)
        assert (await gpu.download(buffer)).tolist() == [3, 1, 2]
        await gpu.free(buffer)
        assert await gpu.buffers() == before
        with pytest.raises(gpujob.Error, match="column 4"):
            await gpu.map([1], expr="x +* 2")
        assert (await gpu.status())["pid"] == daemon.process.pid
        await gpu.close()

    asyncio.run(main())


def test_missing_daemon_fails_on_entry(tmp_path):
    async def main():
        async with gpujob.aio.connect(tmp_path / "none"):
            pass

    with pytest.raises(gpujob.Error, match="no_daemon"):
        asyncio.run(main())
