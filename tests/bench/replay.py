#!/usr/bin/env python3
"""Measures the replay's own speed, and sets the peak resident size that it predicts beside real programs'."""
import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from measure import BIN

RUNS = 3

INDEX_BUILD = """pragma temp_store = memory; create table t(a, b);
with recursive c(x) as (select 1 union all select x + 1 from c where x < 1000000)
insert into t select x, printf('%d-%s', x * 7919 % 10007, hex(x)) from c;
create index i on t(b); select count(distinct upper(b) || a) from t;"""
JSON_DOCUMENTS = """import json
text = json.dumps([{"id": i, "name": "n%d" % i, "tags": [str(j * i) for j in range(8)]} for i in range(20000)])
kept = [json.loads(text)[::2] for _ in range(12)]"""
# Each program with its work, and with none: what it then has resident outside the heap is not the allocator's doing.
PROGRAMS = {
    "sqlite3": (["sqlite3", ":memory:", INDEX_BUILD], ["sqlite3", ":memory:", "select 1"]),
    "python3": (["/usr/bin/python3", "-c", JSON_DOCUMENTS], ["/usr/bin/python3", "-c", "import json"]),
}


def record(command: list[str], *flags: str) -> int:
    subprocess.run([BIN / "heaptrack", "-q", "-o", "rec", *flags, *command], stdout=subprocess.DEVNULL, check=True)
    return os.path.getsize("rec.zst")


def replay(*flags: str) -> Any:
    return json.loads(subprocess.check_output([BIN / "heaptrack-replay", "-q", "--json", f"--runs={RUNS}", "rec.zst",
                                               *flags]))


def real_peak_bytes(command: list[str], library: str) -> float:
    """GNU time starts the program, since a child's peak begins at the size of whatever forked it."""
    def once() -> int:
        subprocess.run(["/usr/bin/time", "-o", "peak", "-f", "%M", "env", f"LD_PRELOAD={library}", *command],
                       stdout=subprocess.DEVNULL, check=True)
        return int(Path("peak").read_text()) * 1024

    return statistics.median(once() for _ in range(RUNS))


def compare_sizes() -> None:
    print("| Program | Allocator | Predicted | Idle, not heap | Sum | Real | Error |\n|---|---|--:|--:|--:|--:|--:|")
    for name, (busy, idle) in PROGRAMS.items():
        record(idle, "--replayable")
        idle_rows = replay()["results"]
        record(busy, "--replayable")
        for row, idle_row in zip(replay()["results"], idle_rows):
            library = "" if row["allocator"] == "glibc" else row["library"]
            predicted, real = row["peak_rss_bytes"], real_peak_bytes(busy, library)
            rest = real_peak_bytes(idle, library) - idle_row["peak_rss_bytes"]
            sizes = " | ".join(f"{size / 1e6:.1f} MB" for size in (predicted, rest, predicted + rest, real))
            print(f"| {name} | {row['allocator']} | {sizes} | {(predicted + rest) / real - 1:+.1%} |", flush=True)


def measure_speed() -> None:
    print("| Program | Calls | File | With `--replayable` | Calls a second |\n|---|--:|--:|--:|--:|")
    for name, (busy, _) in PROGRAMS.items():
        plain_bytes, replayable_bytes = record(busy), record(busy, "--replayable")
        found = replay("--allocator", "glibc")
        print(f"| {name} | {found['calls'] / 1e6:.1f} M | {plain_bytes / 1e6:.2f} MB | {replayable_bytes / 1e6:.2f} MB "
              f"| {found['dry_calls_per_second'] / 1e6:.0f} M |", flush=True)


def main() -> None:
    parts = {"speed": measure_speed, "sizes": compare_sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="the default is both")
    chosen = parser.parse_args().part
    os.environ["PYTHONMALLOC"] = "malloc"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [chosen] if chosen else parts:
            parts[name]()
            print()


if __name__ == "__main__":
    main()
