#!/usr/bin/env python3
"""Times heaptrack-graph on heaps of N and 10 N nodes. The larger dump takes about 2.5 GB of disk."""
import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BIN, HERE

GRAPH = BIN / "heaptrack-graph"
MOST_SECONDS, MOST_BYTES = 30, 2e9

Cost = tuple[float, int]


def cost_of(*words: object) -> Cost:
    """CPU seconds and peak resident bytes."""
    process = subprocess.Popen([GRAPH, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed: {process.communicate()[1].decode()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def measure(folder: Path, shape: str, count: int) -> dict[str, Cost]:
    program, graph, dump = (folder / name for name in ("big_heap", "heap.graph", "heap.json"))
    with subprocess.Popen([program, shape, str(count)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout
        target.stdout.readline()
        costs = {"glibc snapshot": cost_of("snapshot", target.pid, "-o", graph)}
    costs["glibc leaks"] = cost_of("leaks", graph)
    costs["glibc why"] = cost_of("why", graph, "block-24")
    costs["glibc retained"] = cost_of("retained", graph)
    with dump.open("w") as out:
        subprocess.run([program, shape, str(count), "dump"], stdout=out, check=True)
    costs["ruby retained"] = cost_of("retained", dump)
    costs["ruby border"] = cost_of("border", dump, dump)
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000, metavar="N")
    nodes = parser.parse_args().nodes
    within_budget = True
    print(f"{'':20} {nodes:>12,} {10 * nodes:>12,}  ratio   memory")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O2", HERE / "big_heap.c", "-o", folder / "big_heap"], check=True)
        for shape in ("list", "web"):
            small, large = measure(folder, shape, nodes), measure(folder, shape, 10 * nodes)
            for step, (seconds, peak_bytes) in large.items():
                within_budget &= seconds < MOST_SECONDS and peak_bytes < MOST_BYTES
                print(f"{shape + ' ' + step:20} {small[step][0]:10.2f} s {seconds:10.2f} s "
                      f"{seconds / small[step][0]:6.1f} {peak_bytes / 1e6:5.0f} MB", flush=True)
    return 0 if within_budget else 1


if __name__ == "__main__":
    sys.exit(main())
