"""The file formats that gpuctl does its own way, beside the usual readers and writers."""

import importlib.util
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from measure import Table, verdict
from support.daemon import program
from support.pictures import photo

SKIPPED = "skipped: not installed"
CSV_BYTES = 100_000_000


def gpuctl(daemon, *words, runs=3):
    """The median milliseconds of a whole command, and of the encode in it."""
    whole, encode = [], []
    for _ in range(runs):
        start = time.perf_counter()
        command = [program("gpuctl"), "submit", "--time", *words]
        done = subprocess.run(command, env=daemon.env, capture_output=True, text=True, check=True)
        whole.append(1000 * (time.perf_counter() - start))
        encode.append(float(re.search(r"encode +([\d.]+) ms", done.stderr)[1]))
    return statistics.median(whole), statistics.median(encode)


def timed(work):
    start = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - start), result


def png(daemon, folder, table):
    work = "blur, 4K to PNG: the encode, ms"
    np.save(folder / "photo.npy", photo(3840, 2160))
    blur = ["blur", "--sigma", "2", folder / "photo.npy", "-o"]
    _, ours = gpuctl(daemon, *blur, folder / "ours.png")
    if not importlib.util.find_spec("cv2"):
        table.row(work, ours, "libpng through OpenCV", SKIPPED, None, 8, None)
        return
    import cv2

    # Naming a level gives libpng's own defaults, in place of OpenCV's faster ones.
    defaults = [cv2.IMWRITE_PNG_COMPRESSION, 6, cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_FILTERED]
    pixels = cv2.imread(str(folder / "ours.png"))
    theirs, (_, file) = timed(lambda: cv2.imencode(".png", pixels, defaults))
    table.row(work, ours, "libpng's defaults", theirs, theirs / ours, verdict(8, theirs >= 8 * ours), None)
    size = (folder / "ours.png").stat().st_size
    limit = verdict("0.83 (20% larger)", size <= 1.2 * file.size)
    table.row("the file, MB", size / 1e6, "libpng's defaults", file.size / 1e6, file.size / size, limit, None)


def csv(daemon, folder, table, kind, spell):
    work = f"sum of a 100 MB CSV column, {kind}: the whole command, ms"
    prices = np.random.default_rng(1).lognormal(4, 1, 50_000).tolist()
    block = "".join(f"2024-{i % 12 + 1:02}-{i % 28 + 1:02},{spell(x)}\n" for i, x in enumerate(prices))
    path = folder / "prices.csv"
    path.write_text("Date,Price\n" + block * (CSV_BYTES // len(block) + 1))
    ours, _ = gpuctl(daemon, "reduce", "--fn", "sum", "--column", "Price", path)
    if not importlib.util.find_spec("pandas"):
        table.row(work, ours, "pandas.read_csv", SKIPPED, None, 1, 3)
        return
    import pandas

    theirs, _ = timed(lambda: pandas.read_csv(path, usecols=["Price"]))
    table.row(work, ours, "pandas.read_csv alone", theirs, theirs / ours, verdict(1, theirs >= ours), 3)


def main(daemon):
    title = f"File formats, on {len(os.sched_getaffinity(0))} cores"
    table = Table(title, "Work", "Ours", "Peer", "Peer's", "Peer / ours", "Must", "Aim")
    with tempfile.TemporaryDirectory() as name:
        png(daemon, Path(name), table)
        csv(daemon, Path(name), table, "2 decimals", "{:.2f}".format)
        csv(daemon, Path(name), table, "17 digits", repr)
