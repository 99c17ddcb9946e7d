#!/usr/bin/env python3
"""Runs seeded, awkward programs under heaptrack, and checks that they are unharmed and that the figures are right."""
import argparse
import collections
import concurrent.futures
import functools
import resource
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import programs
from scenario import ACTIONS, Scenario, Setup


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --raw, go to heaptrack.",
                                     allow_abbrev=False)
    parser.add_argument("seeds", type=seed_range, help="one seed, or a range such as 1-5000")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each seed; a seed does not fix the timing")
    parser.add_argument("--only", type=names, metavar="NAME,...", help="give every program just these behaviours")
    parser.add_argument("--without", type=names, default=[], metavar="NAME,...",
                        help=f"leave out these behaviours, or these actions: {', '.join(ACTIONS)}")
    parser.add_argument("--built-in", action="store_true", help="link the allocator into the programs")
    parser.add_argument("--alone", action="store_true", help="run without heaptrack, to test the programs themselves")
    programs.add_common_options(parser)
    arguments, options = parser.parse_known_args()
    arguments.options = options
    return arguments


def repeating_command(arguments: argparse.Namespace, seed: int) -> str:
    words = [sys.argv[0], str(seed), "--repeat=20", f"--bin={arguments.bin}", *arguments.options]
    words += [f"--only={','.join(arguments.only)}"] if arguments.only is not None else []
    words += [f"--without={','.join(arguments.without)}"] if arguments.without else []
    return shlex.join(words + ["--alone"] * arguments.alone + ["--built-in"] * arguments.built_in)


def run_seed(setup: Setup, arguments: argparse.Namespace, seed: int) -> collections.Counter[str]:
    with tempfile.TemporaryDirectory(prefix=f"hostile-{seed}-", ignore_cleanup_errors=True) as folder:
        scenario = Scenario(setup, seed, Path(folder))
        try:
            scenario.run_alone() if arguments.alone else scenario.run()
        except programs.Fault as fault:
            scenario.tally["failed"] += 1
            lines = [f"seed {seed} failed ({scenario.program.name}; {','.join(scenario.behaviours)})",
                     *str(fault).splitlines(), f"repeat with: {repeating_command(arguments, seed)}"]
            if arguments.keep:
                lines.append(f"files: {shutil.copytree(folder, arguments.keep / Path(folder).name)}")
            print("\n    ".join(lines), flush=True)
        return scenario.tally


def make_setup(arguments: argparse.Namespace) -> Setup:
    variants = programs.BUILT_IN_VARIANTS if arguments.built_in else programs.VARIANTS
    built = [programs.build(variant) for variant in variants]
    behaviours = programs.list_behaviours(built[0])
    unknown = {*arguments.without} - {*behaviours, *ACTIONS} | {*(arguments.only or [])} - {*behaviours}
    if unknown:
        sys.exit(f"unknown: {', '.join(sorted(unknown))}; the behaviours are {', '.join(behaviours)}")
    if not (arguments.bin / "heaptrack").exists():
        sys.exit(f"there is no heaptrack in {arguments.bin}; build it, or name its folder with --bin")
    return Setup(arguments.bin.resolve(), arguments.options, built, behaviours, {*arguments.without}, arguments.only)


def main() -> int:
    arguments = parse_arguments()
    setup = make_setup(arguments)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    seeds = [seed for seed in arguments.seeds for _ in range(arguments.repeat)]
    began = time.monotonic()
    tally: collections.Counter[str] = collections.Counter()
    examples: dict[str, str] = {}
    with concurrent.futures.ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, counts in zip(seeds, pool.map(functools.partial(run_seed, setup, arguments), seeds)):
            tally += counts
            examples.update((what, f" (as in seed {seed})") for what in counts if what.startswith("warning"))
    failed = tally.pop("failed", 0)
    for what, count in sorted(tally.items()):
        print(f"{count:12,} {what}{examples.get(what, '')}")
    print(f"{len(seeds):,} programs in {time.monotonic() - began:.0f} s: {failed:,} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
