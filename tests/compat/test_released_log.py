"""A job log that the released daemon wrote opens whole in today's."""

import numpy as np
import pytest

from support.daemon import Daemon
from support.service import HOSTILE, WAITS, run_jobs, scalar, settled_log
from support.wire import WireError


def cut_down_to(old_rows, new_rows):
    """The new rows, without the keys that the release lacked."""
    return [{key: new[key] for key in old} for old, new in zip(old_rows, new_rows, strict=True)]


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill], ids=["stopped", "killed"])
def test_every_row_is_kept_and_more_are_added(release, tmp_path, end):
    db = tmp_path / "jobs.db"
    with Daemon(release / "build/bin/gpujobd", backend="cpu", db=db) as old, old.connect() as client:
        run_jobs(old, 300)
        image = client.upload(np.zeros((4, 5, 3), np.uint8))
        client.submit([{"op": "greyscale"}, {"op": "blur", "sigma": 1.5}], image, label=HOSTILE)
        with pytest.raises(WireError):
            client.submit([{"op": "map", "expr": "x +"}], image)
        settled_log(old)
        rows, summaries = client.call("jobs", {"limit": 1000}), client.call("stats")
        end(old)
    assert len(rows) == 303

    with Daemon(db=db) as new, new.connect() as client:
        assert cut_down_to(rows, client.call("jobs", {"limit": 1000})) == rows
        assert cut_down_to(summaries, client.call("stats")) == summaries
        (added,) = run_jobs(new, 1)
        assert added > rows[0]["id"]
        assert [row["id"] for row in client.call("jobs", {"limit": 2})] == [added, rows[0]["id"]]
        assert settled_log(new)["error"] is None
        assert scalar(db, "PRAGMA user_version") == 2
        assert scalar(db, f"SELECT count(*) FROM jobs WHERE coalesce({', '.join(WAITS)}) IS NULL") == 303
