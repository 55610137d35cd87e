"""Small jobs of each kind from 16 processes, and what a big job's round trip adds to its run."""

import subprocess

from measure import Table, verdict
from sharing import rates
from support.daemon import Daemon, program

SECONDS = 0.4
# Those of load.c, each with the rate that it must reach when every process waits for each reply.
KINDS = {
    "resident": ("sum of a resident 256 KiB", 100_000),
    "squares": ("sum of `x*x` of the same", 110_000),
    "map": ("`map` of the same, to a buffer", 110_000),
    "blur": ("`blur` of a resident 224² RGB, to a buffer", 110_000),
    "returned": ("`map` of 4 KiB, sent and returned", 90_000),
    "mixed": ("those four, mixed", 90_000),
    "greyscale": ("`greyscale` of a resident 224² RGB, to a buffer", None),
    "scan": ("`scan` of a resident 256 KiB, to a buffer", None),
    "ansv": ("`ansv` of the same", None),
    "window": ("median of a resident 224² RGB, to a buffer", None),
    "histogram": ("`histogram` of the same, returned", None),
    "sort": ("`sort` of a resident 4 KiB, to a buffer", None),
    "quantile": ("median of the same", None),
    "resize": ("`resize` of a resident 224² RGB to 112², to a buffer", None),
    "convolve": ("`convolve` of the same by 3×3", None),
    "transpose": ("`transpose` of the same", None),
    "select": ("`select` of 1 KiB from a resident 256 KiB, returned", None),
}
PIPELINED_MUST = 250_000


def total_rate(daemon, kind, depth):
    return round(sum(rate.per_second for rate in rates([["load", kind, depth, SECONDS]] * 16, daemon.env)))


def main(shared):
    if shared.status()["backend"] != "cuda":
        print("skipped: the benchmarks of small jobs need a GPU")
        return
    columns = "Round trip alone, µs", "16 waiting, jobs/s", "Must", "16 pipelined, jobs/s", "Must"
    table = Table("Small jobs of each kind", "Work", *columns)
    with Daemon() as daemon:  # whose named results go with it
        for kind, (name, must) in KINDS.items():
            (alone,) = rates([["load", kind, 1, SECONDS / 4]], daemon.env)
            waiting, pipelined = total_rate(daemon, kind, 1), total_rate(daemon, kind, 64)
            verdicts = must and (
                verdict(must, waiting >= must),
                verdict(PIPELINED_MUST, pipelined >= PIPELINED_MUST),
            )
            table.row(
                name, alone.p50_us, waiting, verdicts and verdicts[0], pipelined, verdicts and verdicts[1]
            )
        table = Table("One that waits, beside 15 of its uid that pipeline", "Work", "p50, µs", "p99, µs")
        for kind in "map", "returned":
            commands = [["load", kind, depth, SECONDS] for depth in [1] + [64] * 15]
            waiter = rates(commands, daemon.env)[0]
            table.row(KINDS[kind][0], waiter.p50_us, waiter.p99_us)
        extra = float(subprocess.check_output([program("load"), "overhead"], env=daemon.env))
    table = Table("A big job's overhead", "Work", "Ours", "Must", "Aim")
    table.row("a 1 GiB `map`'s round trip, less its `run_us`, µs", extra, verdict(80, extra <= 80), 30)
