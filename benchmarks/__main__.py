"""Prints the tables of docs/performance.md. Usage: python -m benchmarks [NAME,NAME...]"""

import sys

from benchmarks import commands, corners, defaults, jobs, peers
from benchmarks.common import FOLDER

TABLES = {
    "batch": peers.batch,
    "online": peers.online,
    "real": peers.real,
    "start": commands.start,
    "reading": commands.reading,
    "answers": commands.answers,
    "corners": corners.corners,
    "sizes": corners.sizes,
    "threads": corners.threads,
    "defaults": defaults.defaults,
    "sparse": jobs.sparse_input,
    "streaming": jobs.streaming,
    "mpi": jobs.mpi,
}

if __name__ == "__main__":
    names = sys.argv[1].split(",") if len(sys.argv) > 1 else list(TABLES)
    if not set(names) <= set(TABLES):
        sys.exit(f"{__doc__}\nThe tables are: {', '.join(TABLES)}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        TABLES[name]()
