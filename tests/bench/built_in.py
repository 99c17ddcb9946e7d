#!/usr/bin/env python3
"""Compares the time of a malloc and a free, with the allocator as a shared library and built in."""
import os
import subprocess
import tempfile

from measure import HEAPTRACK, ROOT

ROUNDS = 7
LINKINGS = {"jemalloc, shared": ["-ljemalloc"], "jemalloc, built in": ["-l:libjemalloc_pic.a", "-lm"],
            "tcmalloc, shared": ["-ltcmalloc_minimal"],
            "tcmalloc, built in": ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]}
RECORDERS: dict[str, list[str]] = {
    "no profiler": [], "recorded": [HEAPTRACK, "-q", "-o", "recording"],
    "sampled": [HEAPTRACK, "-q", "--sample", "-o", "recording"]}


def main() -> None:
    best_ns = {(linking, recorder): float("inf") for linking in LINKINGS for recorder in RECORDERS}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for linking, flags in LINKINGS.items():
            subprocess.run(["cc", "-O2", ROOT / "tests/bench/workloads/pairs.c", "-o", linking, *flags], check=True)
        # Taking turns spreads a busy spell of the machine over all rows.
        for _ in range(ROUNDS):
            for linking, recorder in best_ns:
                ns = float(subprocess.check_output([*RECORDERS[recorder], f"./{linking}"]))
                best_ns[linking, recorder] = min(best_ns[linking, recorder], ns)
    print(f"{'ns for each pair':20}" + "".join(f"{recorder:>14}" for recorder in RECORDERS))
    for linking in LINKINGS:
        print(f"{linking:20}" + "".join(f"{best_ns[linking, recorder]:14.1f}" for recorder in RECORDERS))


if __name__ == "__main__":
    main()
