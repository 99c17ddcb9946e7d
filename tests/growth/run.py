#!/usr/bin/python3
"""Records the labelled programs, and gives the precision and recall of the Growth table. Attaching needs root."""
import argparse
import concurrent.futures
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from programs import HERE, PROGRAMS, Program, Setting, compile_tools

BIN = Path(os.environ.get("HEAPTRACK_BUILD", HERE.parent.parent / "build")).resolve() / "bin"


@dataclass
class Result:
    program: Program
    true_sites: list[str]
    false_sites: list[str]

    @property
    def missed(self) -> bool:
        return bool(self.program.grows) and not self.true_sites


def judge(program: Program, folder: Path, seed: int) -> Result:
    own = folder / f"{program.name}-{seed}"
    if not (own / "rec.zst").exists():
        own.mkdir(exist_ok=True)
        program.record(Setting(BIN / "heaptrack", folder, own, seed))
    report = json.loads(subprocess.check_output([BIN / "heaptrack-print", "--json", own / "rec.zst"]))
    result = Result(program, [], [])
    for site in report["sites"]:
        if "grown_bytes" in site:
            is_true = program.grows and re.search(program.grows, site["name"])
            (result.true_sites if is_true else result.false_sites).append(site["name"])
    return result


def summarise(title: str, results: list[Result]) -> None:
    leaking = sum(bool(result.program.grows) for result in results)
    found = leaking - sum(result.missed for result in results)
    true = sum(len(result.true_sites) for result in results)
    listed = true + sum(len(result.false_sites) for result in results)
    print(f"{title}: {len(results)} runs; precision {true} of {listed} listed sites; recall {found} of {leaking} leaks")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the programs whose names match")
    parser.add_argument("--seeds", type=int, default=1, help="runs of each program")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings; those already there are judged again")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = (arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        folder.mkdir(exist_ok=True)
        compile_tools(folder)
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(16))
        futures = []
        for seed in range(1, arguments.seeds + 1):
            for program in PROGRAMS:
                if re.search(arguments.pattern, program.name):
                    futures.append(pool.submit(judge, program, folder, seed))
                    # Starting them all at once would stretch their start-up.
                    time.sleep(0.05)
        results = [future.result() for future in futures]
    for result in results:
        if result.missed:
            print(f"{result.program.name}: missed")
        for site in result.false_sites:
            print(f"{result.program.name}: false alarm at {site}")
    summarise("used in tuning", [result for result in results if not result.program.held_out])
    summarise("held out", [result for result in results if result.program.held_out])
    return any(result.missed or result.false_sites for result in results)


if __name__ == "__main__":
    sys.exit(main())
