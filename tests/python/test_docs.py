"""The manual's examples run as they are written."""

import re

import pytest

from support.daemon import ROOT


@pytest.mark.parametrize(
    ("page", "printed"), [("python.md", r"3\.75 .*\n\(480, 640, 3\)\n"), ("dask.md", r"\d+\n")]
)
def test_examples(page, printed, daemon, own_gpu, monkeypatch, capsys):
    if page == "dask.md":
        pytest.importorskip("dask.array")
    monkeypatch.setenv("GPUJOB_SOCKET", str(daemon.socket))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        names["gpu"] = own_gpu
        exec(example, names)
    assert re.fullmatch(printed, capsys.readouterr().out)
