#!/usr/bin/env python3
"""Fails the library's system calls in turn. The program must be unharmed, and the recording exact or say it is not.

A first run learns which calls the library makes. Each kind then fails once at a time, and from some point on for good.
"""
import argparse
import collections
import concurrent.futures
import dataclasses
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Optional, Sequence

import programs
from programs import Fault, Word, wait_until
from trial import NO_LIMIT, Recording, Trial

RECORDING_FAILED = 125
SEED = 1
STEPS = 6


@dataclasses.dataclass
class Case:
    attaches: bool
    flags: Sequence[str]
    behaviours: str


CASES = {
    "launch": Case(False, [], "threads,coroutine,dlopen,handler"),
    "children": Case(False, [], "fork,spawn,vfork"),
    "sample": Case(False, ["--sample=256"], "threads,fork"),
    "leaks": Case(False, ["--find-leaks"], "threads"),
    "fifo": Case(False, ["--transport=fifo"], "threads"),
    "attach": Case(True, [], "threads,fork,dlopen"),
    "attach-sample": Case(True, ["--sample=256"], "threads"),
    "attach-leaks": Case(True, ["--find-leaks"], "threads"),
}


@dataclasses.dataclass(frozen=True)
class Failure:
    """The calls with this number fail, from the first to the last of them, counted from 1."""
    number: int
    first: int
    last: int


def call_names() -> dict[int, str]:
    macros = subprocess.run(["cc", "-E", "-dM", "-include", "sys/syscall.h", "-"], input="", capture_output=True,
                            text=True, check=True).stdout
    return {int(number): name for name, number in re.findall(r"#define __NR_(\w+) (\d+)", macros)}


def plan(calls: collections.Counter[int], most: int) -> list[Failure]:
    """Of a call that is made more than `most` times, the earliest are failed, and others spread over the rest."""
    failures = []
    for number, count in sorted(calls.items()):
        early = range(1, min(count, most // 2) + 1)
        late = range(len(early) + 1, count + 1, max(1, -(-(count - len(early)) // (most - most // 2))))
        failures += [Failure(number, ordinal, ordinal) for ordinal in (*early, *late)]
        failures += [Failure(number, ordinal, NO_LIMIT) for ordinal in sorted({1, count // 2 + 1})]
    return failures


class Tester:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.commands, self.options, self.keep = arguments.bin.resolve(), arguments.options, arguments.keep
        self.program = programs.build("bound-now")
        self.fail_call = programs.compile_once("fail_call", [programs.HERE / "fail_call.c"], ["-O2"])
        self.library = next(self.commands.parent.glob("libexec/*/libheaptrack_preload.so"))

    def take_steps(self, trial: Trial) -> None:
        trial.board.step_limit += STEPS
        wait_until(lambda: trial.board.steps_done >= trial.board.step_limit or trial.fail_if_ended(), "progress")

    def drive(self, trial: Trial, case: Case, failure: Failure) -> None:
        under: list[Word] = [self.fail_call, self.library, failure.number, failure.first, failure.last]
        words: list[Word] = [self.program, SEED, case.behaviours]
        trial.board.step_limit = 0
        if not case.attaches:
            trial.launch(case.flags, words, under)
            self.take_steps(trial)
        else:
            trial.start(*under, *words)
            # The second attach meets whatever the first one left.
            for _ in range(2):
                client = trial.attach(["--ignore-seccomp", *case.flags])
                self.take_steps(trial)
                if trial.board.window % 2:
                    trial.detach(client)
                elif client.wait() != RECORDING_FAILED or not client.err:
                    raise Fault(f"heaptrack ended with {client.wait()}: {client.err}")
                self.take_steps(trial)
        trial.finish()

    def check(self, trial: Trial, recording: Recording) -> None:
        said = recording.command.err
        told = bool(re.search("not recorded|no recording|nothing is recorded|stopped early|could not|cannot", said))
        if told and not (trial.folder / f"{recording.name}.zst").exists():
            return
        figures = trial.read(recording)
        told |= bool(figures.warnings) or not figures.report["complete"]
        try:
            trial.check_figures(recording, figures)
            trial.tally["exact"] += 1
        except Fault:
            if not told:
                raise
            trial.tally["with a stated gap"] += 1

    def run(self, name: str, failure: Failure) -> tuple[collections.Counter[str], list[str], Optional[str]]:
        """Returns the tally, the lines of fail_call's log, and what went wrong."""
        tally: collections.Counter[str] = collections.Counter()
        with tempfile.TemporaryDirectory(prefix="failed-calls-", ignore_cleanup_errors=True) as scratch:
            folder, fault = Path(scratch) / "trial", None
            try:
                with Trial(self.commands, self.options, folder, tally) as trial:
                    self.drive(trial, CASES[name], failure)
                    for recording in trial.recordings:
                        self.check(trial, recording)
            except Fault as error:
                fault = str(error)
                if self.keep:
                    fault += f"\nfiles: {shutil.copytree(folder, self.keep / Path(scratch).name)}"
            return tally, (folder / "calls").read_text().splitlines(), fault


def test_case(tester: Tester, name: str, arguments: argparse.Namespace) -> bool:
    names = call_names()
    tally, log, fault = tester.run(name, Failure(-1, 0, 0))
    if fault or not log or tally["with a stated gap"] or not tally["exact"]:
        print(f"{name}: without any failed call, {fault or 'the recording is not exact, or no call was seen'}")
        return False
    calls = collections.Counter(int(line.split()[0]) for line in log)
    failures = [each for each in plan(calls, arguments.most) if arguments.call in (None, names[each.number])]
    tally.clear()
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        for failure, (counts, log, fault) in zip(failures, pool.map(lambda each: tester.run(name, each), failures)):
            failed = [line.split(maxsplit=2)[2] for line in log if " failed " in line]
            tally.update(counts, reached=bool(failed), faults=bool(fault))
            if fault:
                which = f"{names[failure.number]} number {failure.first}{' and on' * (failure.last == NO_LIMIT)}"
                print("\n    ".join([f"{name}: with {which} failing ({', '.join(failed[:1])})", *fault.splitlines(),
                                     f"repeat with: {sys.argv[0]} {name} --call {names[failure.number]}"]), flush=True)
    print(f"{name}: {tally['reached']} runs with a failed call, of {len(calls)} kinds; {tally['exact']} recordings "
          f"exact, {tally['with a stated gap']} with a stated gap; {tally['faults']} faults")
    return bool(tally["reached"]) and not tally["faults"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to heaptrack.", allow_abbrev=False)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}; by default all")
    parser.add_argument("--call", help="fail only this system call")
    parser.add_argument("--most", type=int, default=NO_LIMIT, help="the most single failures of each kind of call")
    programs.add_common_options(parser)
    arguments, options = parser.parse_known_args()
    arguments.options = options
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tester = Tester(arguments)
    return 0 if all([test_case(tester, name, arguments) for name in arguments.cases or CASES]) else 1


if __name__ == "__main__":
    sys.exit(main())
