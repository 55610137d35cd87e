"""Bringing a version 1 log up to date."""

from support.daemon import Daemon, wait_until
from support.service import WAITS, make_v1_log, run_jobs, scalar, settled_log, sql, transaction

SCHEMA = "SELECT t.name AS t, c.* FROM sqlite_master t, pragma_table_info(t.name) c"
ROWS = "SELECT * FROM jobs ORDER BY id DESC"


def with_no_waits(rows):
    return [row | dict.fromkeys(WAITS) for row in rows]


def test_rows_and_ids_are_carried_on(daemon, tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    old = sql(db, ROWS)
    with Daemon(db=db) as migrating, migrating.connect() as client:
        assert scalar(db, "PRAGMA user_version") == 2
        assert sql(db, SCHEMA) == sql(daemon.db, SCHEMA)
        assert run_jobs(migrating, 1) == [50]
        added, *kept = client.call("jobs")
        assert kept == with_no_waits(old)
        assert None not in [added[key] for key in WAITS]


def test_the_owners_own_additions_are_kept(tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    sql(db, "CREATE INDEX by_uid ON jobs (uid)")
    sql(db, "CREATE VIEW failures AS SELECT id FROM jobs WHERE status <> 'ok'")
    sql(db, "ALTER TABLE jobs ADD COLUMN remark TEXT DEFAULT 'none'")
    with Daemon(db=db) as daemon:
        run_jobs(daemon, 1)
        assert settled_log(daemon)["written"] == 1
    assert scalar(db, "SELECT id FROM failures") == 43
    assert scalar(db, "SELECT count(*) FROM jobs INDEXED BY by_uid WHERE remark = 'none'") == 5


def test_a_long_log_is_not_rewritten(tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    sql(db, "WITH n(i) AS (VALUES (100) UNION ALL SELECT i + 1 FROM n WHERE i < 50000) "
        "INSERT INTO jobs (id, label) SELECT i, hex(zeroblob(50)) FROM n")  # fmt: skip
    before = db.read_bytes()
    with Daemon(db=db) as daemon:
        daemon.stop()
    after, page = db.read_bytes(), scalar(db, "PRAGMA page_size")
    changed = sum(before[at : at + page] != after[at : at + page] for at in range(0, len(after), page))
    assert scalar(db, "PRAGMA user_version") == 2 and len(before) > 1000 * page and changed <= 3


def test_a_locked_log_is_read_as_it_is_and_migrated_later(tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    old = sql(db, ROWS)
    with transaction(db, "BEGIN IMMEDIATE") as lock, Daemon(db=db) as daemon, daemon.connect() as client:
        (job,) = run_jobs(daemon, 1)
        assert client.call("jobs") == old
        lock.rollback()
        wait_until(lambda: settled_log(daemon)["written"] == 1)
        added, *kept = client.call("jobs")
        assert (added["id"], kept) == (job, with_no_waits(old))


def test_a_migration_that_fails_halfway_changes_nothing(tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    sql(db, f"ALTER TABLE jobs ADD COLUMN {WAITS[2]}")
    before = sql(db, SCHEMA), sql(db, ROWS)
    with Daemon(db=db) as daemon:
        assert WAITS[2] in daemon.status()["log"]["error"]
    assert (sql(db, SCHEMA), sql(db, ROWS)) == before and scalar(db, "PRAGMA user_version") == 1


def test_a_commit_that_is_cut_short_is_done_again(tmp_path):
    db = make_v1_log(tmp_path / "jobs.db")
    old = sql(db, ROWS)
    with Daemon(db=db) as daemon:
        daemon.kill()
        # What a power cut leaves if the migration's page, the first in the WAL, is half written.
        with open(f"{db}-wal", "r+b") as wal:
            wal.truncate(2000)
        assert scalar(db, "PRAGMA user_version") == 1
        daemon.start()
        assert scalar(db, "PRAGMA user_version") == 2
        assert sql(db, ROWS) == with_no_waits(old)
