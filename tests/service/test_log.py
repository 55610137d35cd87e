"""What the job log holds, and how long."""

import json
import os
import signal
import stat
import time

import pytest

from support.daemon import Daemon, wait_until
from support.service import HOSTILE, PIXELS, WAITS, make_v1_log, run_jobs, scalar, settled_log, sql
from support.wire import WireError, source


def row_of(daemon, job):
    """Waits for the writer's own pace: nothing here makes it flush."""
    return wait_until(lambda: sql(daemon.db, "SELECT * FROM jobs WHERE id = ?", job))[0]


def newest_row(client):
    return client.call("jobs", {"limit": 1})[0]


def test_a_row_says_what_the_reply_said(daemon, client):
    steps = [{"op": "greyscale"}, {"op": "blur", "sigma": 0.7}]
    before = time.time_ns() // 1000
    reply = client.submit(steps, PIXELS, label="first")
    row = row_of(daemon, reply["job"])

    assert before - 1000 <= row.pop("submitted_us") <= time.time_ns() // 1000
    assert json.loads(row.pop("params")) == steps
    assert 0 <= row.pop("stream") < len(daemon.status()["streams"])
    assert row.pop("client") in [entry["name"] for entry in client.call("status")["clients"]]
    assert {key: row.pop(key) for key in WAITS} == pytest.approx(
        dict.fromkeys(WAITS, 0) | {"wait_turn_us": reply["times"]["queue_us"]}, abs=1
    )
    assert row == {
        "id": reply["job"],
        "uid": os.geteuid(),
        "pid": os.getpid(),
        "label": "first",
        "ops": "greyscale+blur",
        "dtype": "u8",
        "shape": "[4,4,3]",
        "bytes_in": 48,
        "bytes_out": 16,
        "backend": daemon.status()["backend"],
        "status": "ok",
        "error": None,
        **reply["times"],
    }


def test_uploads_and_downloads_are_jobs(daemon, client):
    up = client.call("upload", source(PIXELS))
    down = client.call("download", {"buffer": up["buffer"]})
    rows = [row_of(daemon, reply["job"]) for reply in (up, down)]
    assert [(r["ops"], r["params"], r["label"], r["bytes_in"], r["bytes_out"]) for r in rows] == [
        ("upload", "[]", None, 48, 0),
        ("download", "[]", None, 0, 48),
    ]


@pytest.mark.parametrize(
    ("steps", "logged"),
    [
        ([{"op": "blur", "radius": -1}], [{"op": "blur", "radius": -1}]),
        ([{"op": "blur", "sigma": float("nan")}], [{"op": "blur", "sigma": None}]),
        ([{"op": b"\xff\x00" + HOSTILE.encode(), 7: [True]}], [{"op": "??" + HOSTILE, "7": [True]}]),
        ([{"op": "é" * 4000}], [{"op": "é" * 4000}]),
        ([{"op": "x" * 20000}], {"omitted_bytes": 20008}),
        ([{"op": "\x01" * 2000}], {"omitted_bytes": 2008}),
    ],
)
def test_a_refused_job_is_logged_with_its_steps_as_json(client, steps, logged):
    with pytest.raises(WireError) as refusal:
        client.submit(steps, PIXELS)
    row = newest_row(client)
    assert (row["status"], row["error"], row["stream"]) == (refusal.value.code, refusal.value.message, None)
    assert json.loads(row["params"]) == logged


def test_a_label_is_only_ever_text(daemon, client):
    assert row_of(daemon, client.submit([], PIXELS, label=HOSTILE)["job"])["label"] == HOSTILE
    assert row_of(daemon, client.submit([], PIXELS, label="007")["job"])["label"] == "007"


def test_rows_written_together_keep_their_own_values(client):
    expected = {}
    for round_ in range(3):
        jobs = [
            {
                "in": [source(PIXELS.reshape(-1)[: 1 + (n + round_) % 40])],
                "steps": [{"op": "blur", "radius": (n * 7 + round_) % 100}],
                "label": None if (n + round_) % 3 == 0 else f"job {n + round_}",
            }
            for n in range(150)
        ]
        for request, job in [(client.send("submit", job), job) for job in jobs]:
            expected[client.wait(request)["job"]] = (job["in"][0]["shape"], job["steps"], job["label"])
    rows = client.call("jobs", {"limit": len(expected)})
    assert {r["id"]: (json.loads(r["shape"]), json.loads(r["params"]), r["label"]) for r in rows} == expected


def test_the_file_is_made_for_its_owner_to_query(tmp_path):
    with Daemon(db=tmp_path / "new" / "folders" / "jobs.db", popen={"umask": 0o077}) as daemon:
        assert stat.S_IMODE(daemon.db.stat().st_mode) == 0o640
        assert scalar(daemon.db, "PRAGMA journal_mode") == "wal"
        assert scalar(daemon.db, "PRAGMA user_version") == 2
        assert not sql(daemon.db, "SELECT name FROM sqlite_master WHERE type = 'index'")


def test_only_the_newest_rows_are_kept():
    with Daemon(history_limit=70) as daemon:
        ids = sorted(run_jobs(daemon, 500))
        assert settled_log(daemon)["written"] == 500
        assert [row["id"] for row in sql(daemon.db, "SELECT id FROM jobs")] == ids[-70:]


def test_rows_that_the_owner_deleted_are_not_trimmed_again():
    with Daemon(history_limit=100) as daemon:
        run_jobs(daemon, 100)
        settled_log(daemon)
        sql(daemon.db, "DELETE FROM jobs")
        run_jobs(daemon, 60)
        daemon.stop()
        assert scalar(daemon.db, "SELECT count(*) FROM jobs") == 60


def test_a_reload_trims_a_long_log_without_any_job(tmp_path):
    db, config = make_v1_log(tmp_path / "jobs.db"), tmp_path / "conf"
    sql(db, "WITH n(i) AS (VALUES (100) UNION ALL SELECT i + 1 FROM n WHERE i < 30000) "
        "INSERT INTO jobs (id) SELECT i FROM n")  # fmt: skip
    config.write_text("")
    with Daemon(db=db, config=config) as daemon:
        config.write_text("history-limit = 10\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: scalar(db, "SELECT count(*) FROM jobs") == 10)
        assert scalar(db, "SELECT min(id) FROM jobs") == 29991


def test_a_clean_stop_loses_nothing_and_leaves_no_gap():
    with Daemon() as daemon:
        assert sorted(run_jobs(daemon, 300)) == list(range(1, 301))
        daemon.stop()
        assert scalar(daemon.db, "SELECT count(*) FROM jobs") == 300
        sql(daemon.db, "DELETE FROM jobs")
        daemon.start()
        assert run_jobs(daemon, 1) == [301]


def test_after_a_kill_the_log_is_sound_and_no_id_returns():
    with Daemon() as daemon:
        highest = kept = 0
        for _ in range(3):
            written = run_jobs(daemon, 200)
            assert min(written) > highest
            kept += settled_log(daemon)["written"]
            highest = max(run_jobs(daemon, 200))
            daemon.kill()
            assert scalar(daemon.db, "PRAGMA integrity_check") == "ok"
            assert scalar(daemon.db, "SELECT count(*) FROM jobs") >= kept
            daemon.start()
