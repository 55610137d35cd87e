"""The `jobs` and `stats` methods, and the commands that read the log through them."""

import itertools
import json
import os
import random
import re
import time

import numpy as np
import pytest

from support.daemon import ROOT, Daemon
from support.service import HOSTILE, PIXELS, TINY_JOB, connect_as, gpuctl, make_v1_log, sql
from support.wire import WireError


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """A daemon whose log holds the four rows of log_v1.sql, and gets no more."""
    with Daemon(db=make_v1_log(tmp_path_factory.mktemp("known") / "jobs.db")) as daemon:
        daemon.env["TZ"] = "UTC"
        yield daemon


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """A daemon with 12,000 rows, whose ids are far apart and whose chains are all different past 10,000."""
    db = make_v1_log(tmp_path_factory.mktemp("long") / "jobs.db")
    sql(db, "DELETE FROM jobs")
    rng = random.Random(1)
    times = [round(rng.lognormvariate(5, 2)) for _ in range(12000)]
    sql(
        db,
        "INSERT INTO jobs (id, submitted_us, uid, ops, status, bytes_in, bytes_out, total_us) "
        "SELECT 1 + key * 11, key, 7, iif(key < 10000, 'map', 'chain' || key), 'ok', 1, 1, value "
        "FROM json_each(?)",
        json.dumps(times),
    )
    with Daemon(db=db) as daemon:
        yield daemon, times


def call(daemon, method, params=None):
    with daemon.connect() as client:
        return client.call(method, params)


FILTERS = [
    ({}, [], [45, 43, 42, 41]),
    ({"limit": 2}, ["-n", "2"], [45, 43]),
    ({"before": 43}, ["--before", "43"], [42, 41]),
    ({"op": "blur"}, ["--op", "blur"], [43, 42, 41]),
    ({"op": "greyscale+blur"}, ["--op", "greyscale+blur"], [41]),
    ({"op": "grey"}, ["--op", "grey"], []),
    ({"op": "%' OR 1 --"}, ["--op", "%' OR 1 --"], []),
    ({"failed": True}, ["--failed"], [43]),
    ({"uid": 61001}, ["--user", "61001"], [45, 41]),
    ({"uid": 0}, ["--user", "root"], []),
    ({"since_us": 1700000060000000}, ["--since", "2023-11-14 22:14:20"], [45, 43]),
    ({"since_us": time.time_ns() // 1000 - 600_000_000}, ["--since", "10m"], []),
    ({"since_us": 0}, ["--since", "100000d"], [45, 43, 42, 41]),
    ({"during": 41}, ["--during", "41"], [42]),
    ({"during": 42, "uid": 61001}, ["--during", "42", "-u", "61001"], [41]),
    ({"during": 43}, ["--during", "43"], []),
    ({"during": 44}, ["--during", "44"], []),
    ({"op": "blur", "uid": 61002, "limit": 1}, ["--op=blur", "-u", "61002", "--limit", "1"], [43]),
]


@pytest.mark.parametrize(("params", "flags", "ids"), FILTERS)
def test_filters(known, params, flags, ids):
    rows = call(known, "jobs", params)
    assert [row["id"] for row in rows] == ids
    assert json.loads(gpuctl(known, "jobs", "--json", *flags)) == rows
    groups = call(known, "stats", params)
    assert sum(group["count"] for group in groups) == len(ids)
    assert json.loads(gpuctl(known, "stats", "--json", *flags)) == groups


def test_one_job_by_its_id(known):
    for job in (0, 40, 41, 42, 43, 44, 45, 46, (1 << 63) - 1):
        assert call(known, "jobs", {"id": job}) == sql(known.db, "SELECT * FROM jobs WHERE id = ?", job)
    assert call(known, "jobs", {"id": 42, "before": 42}) == []


def test_rows_are_the_tables_own(known):
    expected = sql(known.db, "SELECT * FROM jobs WHERE status = 'ok' ORDER BY id DESC")
    assert call(known, "jobs", {"failed": False}) == expected


def test_stats_by_ops_and_user(known):
    keys = ("ops", "uid", "count", "failed", "bytes", "busy_us", "p50_us", "p99_us")
    assert [tuple(group[key] for key in keys) for group in call(known, "stats")] == [
        ("blur", 61002, 2, 1, 20000, 25, pytest.approx(31, 0.01), pytest.approx(31, 0.01)),
        ("greyscale+blur", 61001, 1, 0, 40000, 20, pytest.approx(30, 0.01), pytest.approx(30, 0.01)),
        ("upload", 61001, 1, 0, 4000, 2, 4, 4),
    ]


def test_tables(known):
    assert gpuctl(known, "stats", "--op", "upload") == (
        "OPS     USER   JOBS  FAILED      P50      P99     BUSY    COPIED  GB/S\n"
        "upload  61001     1       0  4.00 us  4.00 us  2.00 us  3.91 KiB  2.00\n"
    )
    assert [" ".join(line.split()) for line in gpuctl(known, "jobs", "--before", "44").splitlines()] == [
        "ID SUBMITTED USER CLIENT OPS INPUT QUEUE UPLOAD RUN DOWNLOAD TOTAL STATUS NOTE",
        "43 2023-11-14 22:14:20 61002 python3 blur u8[100,100] 0 0 0 0 3.00 us bad_op radius is -1",
        "42 2023-11-14 22:13:20 61002 python3 blur u8[100,100] 2.00 us 3.00 us 20.0 us 2.00 us 31.0 us ok",
        "41 2023-11-14 22:13:20 61001 gpuctl greyscale+blur u8[100,100,3] 5.00 us 4.00 us 10.0 us 6.00 us "
        "30.0 us ok holiday",
    ]


def test_percentiles_are_within_one_percent(long):
    daemon, times = long
    (group,) = call(daemon, "stats", {"op": "map"})
    assert group["count"] == 10000
    expected = np.percentile(times[:10000], [50, 99], method="inverted_cdf")
    assert [group["p50_us"], group["p99_us"]] == pytest.approx(expected, 0.01)


def test_any_number_of_chains_makes_a_bounded_answer(long):
    groups = call(long[0], "stats")
    assert len(groups) == 1025
    assert sum(group["count"] for group in groups) == 12000
    assert [group["uid"] for group in groups if group["ops"] == "(other)"] == [None]


def test_gpuctl_pages_through_a_long_log(long):
    rows = json.loads(gpuctl(long[0], "jobs", "--json", "--limit", "99999"))
    assert [row["id"] for row in rows] == [1 + 11 * n for n in reversed(range(12000))]


def test_a_query_sees_the_job_just_answered(client):
    for _ in range(20):
        job = client.call("submit", TINY_JOB)["job"]
        assert client.call("jobs", {"limit": 1})[0]["id"] == job


def test_a_user_sees_only_their_own_jobs(known):
    with connect_as(known, 61002) as client:
        assert [row["id"] for row in client.call("jobs")] == [43, 42]
        assert [group["uid"] for group in client.call("stats", {"uid": 61002})] == [61002]
        assert [row["id"] for row in client.call("jobs", {"id": 42})] == [42]
        for method in ("jobs", "stats"):
            # Jobs 41 and 42 ran together, and 41 is another's.
            assert [client.call(method, {key: 41}) for key in ("id", "during")] == [[], []]
            assert client.call(method, {"during": 42}) == []
            with pytest.raises(WireError, match=r"denied: .*61001"):
                client.call(method, {"uid": 61001})


@pytest.mark.parametrize(
    ("params", "complaint"),
    [
        ({"limit": -1}, "bad_request: limit is -1"),
        ({"limit": 5001}, "too_large: limit is 5001"),
        ({"before": 1 << 63}, "bad_request: before is"),
        ({"failed": 1}, "bad_request: failed is 1"),
        ({"op": ""}, "bad_request: op is"),
        ({"user": 0}, 'bad_request: .*"user"'),
    ],
)
def test_bad_params(known, params, complaint):
    with pytest.raises(WireError, match=complaint):
        call(known, "jobs", params)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--since", "5"),
        ("--since", "-1h"),
        ("--since", "2023-02-31"),
        ("--user", "no such"),
        ("--limit", "0"),
    ],
)
def test_bad_flags(known, flag, value):
    assert f'"{value}"' in gpuctl(known, "jobs", f"{flag}={value}", status=2)


def test_labels_cannot_drive_a_terminal(daemon, client):
    client.submit([], PIXELS, label=HOSTILE)
    table = gpuctl(daemon, "jobs", "-n", "1")
    assert table.endswith("x'); DROP TABLE jobs;--\"\\\\n\\x1b[2J\\xc2\\x9b\\x7fé漢\n")
    text = gpuctl(daemon, "jobs", "-n", "1", "--json")
    assert json.loads(text)[0]["label"] == HOSTILE
    assert text.rstrip("\n").isprintable()


def spans_of(trace):
    """(track name, job, span name, start, end) in order of time."""
    events = trace["traceEvents"]
    tracks = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    ends = {e["id2"]["local"]: e["ts"] for e in events if e["ph"] == "e"}
    spans = [
        (tracks[e["pid"]], e["args"]["job"], e["name"], e["ts"], end)
        for e in events
        if e["ph"] in "bX"
        for end in [e["ts"] + e["dur"] if e["ph"] == "X" else ends[e["id2"]["local"]]]
    ]
    return sorted(spans, key=lambda span: span[3])


def test_trace(known, tmp_path):
    gpuctl(known, "trace", "-o", tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert trace["otherData"]["origin_unix_us"] == 1700000000000000
    assert spans_of(trace) == [
        ("stream 0", 41, "queue", 0, 5),
        ("stream 0", 41, "upload", 5, 9),
        ("stream 0", 41, "run", 9, 19),
        ("stream 0", 42, "queue", 10, 12),
        ("stream 0", 42, "upload", 12, 15),
        ("stream 0", 42, "run", 15, 35),
        ("stream 0", 41, "download", 19, 25),
        ("stream 0", 42, "download", 35, 37),
        ("never started", 43, "queue", 60000000, 60000003),
        ("stream 8", 45, "queue", 120000000, 120000001),
        ("stream 8", 45, "upload", 120000001, 120000003),
    ]
    assert os.listdir(tmp_path) == ["trace.json"]


def test_no_track_of_a_real_trace_has_spans_that_overlap(daemon, client):
    job = TINY_JOB | {"steps": [{"op": "blur"}], "label": HOSTILE}
    for request in [client.send("submit", job) for _ in range(200)]:
        client.wait(request)
    events = json.loads(gpuctl(daemon, "trace", "-n", "200", "-o", "-"))["traceEvents"]
    assert [event["args"]["label"] for event in events if event["ph"] == "b"] == [HOSTILE] * 200
    spans = sorted(
        (e["tid"], round(e["ts"] * 1000), round(e["dur"] * 1000)) for e in events if e["ph"] == "X"
    )
    assert len(spans) >= 200
    for (track, start, duration), (next_track, next_start, _) in itertools.pairwise(spans):
        assert track != next_track or start + duration <= next_start


def test_trace_needs_somewhere_to_go(known, tmp_path):
    assert "-o FILE" in gpuctl(known, "trace", status=2)
    assert "missing" in gpuctl(known, "trace", "-o", tmp_path / "missing" / "trace.json", status=1)
    assert "No space" in gpuctl(known, "trace", "-o", "/dev/full", status=1)


def test_the_documented_sql_runs(known):
    (block,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "operations.md").read_text(), re.S)
    recent, slowest, beside, failures, blurs = (sql(known.db, query) for query in block.split(";\n")[:-1])
    assert recent == []
    assert [row["id"] for row in slowest] == [42, 41, 45, 43]
    assert [row["id"] for row in beside] == [42]
    assert failures == [{"status": "bad_op", "error": "radius is -1", "jobs": 1}]
    assert [row["sigma"] for row in blurs] == [None, 2]
