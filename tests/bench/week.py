#!/usr/bin/env python3
"""Times questions about a week's folder, which it makes unless it is there: tests/bench/week.py FOLDER [PROCESSES].

Each process has a part for every ten minutes. Only those that hold the moment are full, with a change at
every 10 ms among 2,000 stacks, since the others are only listed."""
import os
import random
import resource
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "e2e"))
from made_up_runs import MadeUpProcess  # type: ignore  # noqa: E402

BUILD = Path(os.environ.get("HEAPTRACK_BUILD", Path(__file__).resolve().parents[2] / "build"))
PRINT = BUILD / "bin" / "heaptrack-print"
PART_MS, PARTS, FULL_PART = 600_000, 7 * 144, 438  # That one starts at 03:00 on the fourth day.


def make(folder: Path, processes: int) -> None:
    for number in range(1, processes + 1):
        process = MadeUpProcess(folder, number).allocate("load", 1_000_000)
        for part in range(PARTS):
            for tick in range(1, PART_MS // 10) if part == FULL_PART else ():
                block = f"function{random.randrange(2000)}", 64
                (process.free if process.live[block] else process.allocate)(*block)
                process.until(part * PART_MS + tick * 10, chunk=tick % 100 == 0)
            for block, count in (+process.live).items():
                process.free(*block, count if block[0] != "load" else 0)
            process.until((part + 1) * PART_MS)
            (process.rotate if part + 1 < PARTS else process.end)()


def cpu_seconds(*words: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime
    before = used()
    subprocess.run([str(PRINT), *words], stdout=subprocess.DEVNULL, check=True, env={"TZ": "UTC"})
    return used() - before


def main() -> None:
    folder = Path(sys.argv[1])
    if not folder.exists():
        make(folder, int(sys.argv[2]) if len(sys.argv) > 2 else 10)
    print(f"{len(list(folder.iterdir()))} files")
    for moment in "2027-01-08 03:09", "fri 03:09", "":
        words = ["--at", moment] if moment else []
        seconds = sorted(cpu_seconds(str(folder), *words) for _ in range(3))[1]
        print(f"{seconds:6.2f} s  {' '.join(words) or 'the whole week'}")


if __name__ == "__main__":
    main()
