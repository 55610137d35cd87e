-- A job log as version 1 writes it. Never edit this: every later daemon must open such a file.
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, submitted_us INTEGER, uid INTEGER, pid INTEGER, client TEXT, label TEXT,
    ops TEXT, params TEXT, dtype TEXT, shape TEXT, bytes_in INTEGER, bytes_out INTEGER,
    backend TEXT, stream INTEGER, status TEXT, error TEXT,
    queue_us INTEGER, upload_us INTEGER, run_us INTEGER, download_us INTEGER, total_us INTEGER
);
CREATE TABLE ids (first_unused INTEGER NOT NULL);

INSERT INTO ids VALUES (50);
INSERT INTO jobs VALUES
    (41, 1700000000000000, 61001, 501, 'gpuctl', 'holiday', 'greyscale+blur',
     '[{"op":"greyscale"},{"op":"blur","sigma":2}]', 'u8', '[100,100,3]', 30000, 10000,
     'cuda', 0, 'ok', NULL, 5, 4, 10, 6, 30),
    (42, 1700000000000010, 61002, 502, 'python3', NULL, 'blur',
     '[{"op":"blur"}]', 'u8', '[100,100]', 10000, 10000,
     'cuda', 0, 'ok', NULL, 2, 3, 20, 2, 31),
    (43, 1700000060000000, 61002, 502, 'python3', NULL, 'blur',
     '[{"op":"blur","radius":-1}]', 'u8', '[100,100]', 0, 0,
     'cuda', NULL, 'bad_op', 'radius is -1', 0, 0, 0, 0, 3),
    (45, 1700000120000000, 61001, 501, 'gpuctl', NULL, 'upload',
     '[]', 'f32', '[1000]', 4000, 0,
     'cuda', 8, 'ok', NULL, 1, 2, 0, 0, 4);
