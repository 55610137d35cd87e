"""Runs the benchmarks named on the command line, or all: each is a bench_NAME.py with main(daemon)."""

import importlib
import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[1:1] = [str(HERE.parent), str(HERE.parents[1] / "client" / "python")]

from support.daemon import Daemon  # noqa: E402


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    with Daemon(socket_mode="0666") as daemon:
        status = daemon.status()
        print(f"{status['device']['name']} ({status['backend']}), {len(os.sched_getaffinity(0))} cores")
        for name in names:
            importlib.import_module(f"bench_{name}").main(daemon)


if __name__ == "__main__":
    main()
