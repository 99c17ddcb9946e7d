"""What a seed means: which behaviours the program has, and what heaptrack does to it when."""
import collections
import dataclasses
import random
import re
import shutil
import signal
import time
from pathlib import Path
from typing import Optional, Sequence

from figures import MISSED_CALLS
from programs import Command, Fault, Word
from trial import Recording, Trial

ACTIONS = ["launch", "sample", "find_leaks", "snapshot", "no_children", "duration", "kill_heaptrack", "early_end"]
# With these, two flows of control can be inside hooks on one thread, and heaptrack may say that it missed calls.
OVERLAPPING = {"timer", "signal_stack", "autodisarm", "timer_jump", "timer_switch", "timer_move", "signal_stream",
               "clone_vm", "timer_fork", "timer_exit", "slow_vfork"}
PASSING_REFUSAL = re.compile("safe point|already (being recorded|traced)")
ATTEMPTS = 6


@dataclasses.dataclass
class Setup:
    commands: Path
    options: Sequence[str]
    programs: Sequence[Path]
    behaviours: Sequence[str]
    left_out: set[str]
    only: Optional[Sequence[str]]


class Scenario:
    """Leaving a behaviour or an action out changes nothing else that the seed chooses."""

    def __init__(self, setup: Setup, seed: int, folder: Path) -> None:
        self.setup, self.seed, self.folder = setup, seed, folder
        self.tally: collections.Counter[str] = collections.Counter()
        self.random = random.Random(seed)
        self.program = self.random.choice(setup.programs)
        chosen = self.random.sample(setup.behaviours, self.random.choice([1, 2, 3, 4, 6, 10]))
        self.behaviours = sorted(set(chosen if setup.only is None else setup.only) - setup.left_out)
        if "locked_file" in self.behaviours:
            # Another run's lock on the same file would hide this one's from heaptrack.
            for ending in "", "-a.so", "-b.so":
                shutil.copy(f"{self.program}{ending}", folder)
            self.program = folder / self.program.name
        self.words: list[Word] = [self.program, seed, ",".join(self.behaviours)]

    def chance(self, action: str, probability: float) -> bool:
        return self.random.random() < probability and action not in self.setup.left_out

    def trial(self, name: str) -> Trial:
        return Trial(self.setup.commands, self.setup.options, self.folder / name, self.tally)

    def pick_flags(self) -> list[str]:
        sample = f"--sample={self.random.choice([64, 1024, 65536])}"
        samples, searches = self.chance("sample", 0.25), self.chance("find_leaks", 0.35)
        searches &= "--transport=fifo" not in self.setup.options
        flags = [sample] if samples else ["--find-leaks"] if searches else []
        return flags + ["--no-children"] * self.chance("no_children", 0.15)

    def may_miss_exec(self, command: Command) -> bool:
        """A command may give up on a process that runs another program just then, if it says so."""
        return "exec" in self.behaviours and bool(re.search(r"\bexec\b|another program", command.err))

    def work_and_maybe_snapshot(self, trial: Trial, probability: float) -> None:
        trial.let_work(self.random.randint(1, 8))
        if self.chance("snapshot", probability) and "jemalloc" not in self.program.name:
            snapshot = trial.snapshot()
            trial.fail_if_ended()
            if snapshot.wait() and not self.may_miss_exec(snapshot) and "allocated nothing" not in snapshot.err:
                raise Fault(f"the snapshot failed: {snapshot.err}")
            self.tally["snapshots"] += not snapshot.wait()

    def attach(self, trial: Trial) -> Command:
        flags = self.pick_flags()
        for attempt in range(ATTEMPTS):
            client = trial.attach(flags)
            if trial.recordings and trial.recordings[-1].command is client:
                return client
            trial.fail_if_ended()
            if not self.may_miss_exec(client) and not PASSING_REFUSAL.search(client.err):
                break
            self.tally["attaches refused, and tried again"] += 1
            time.sleep(0.02 * 3 ** attempt)
        raise Fault(f"the attach failed: {client.err}")

    def detach(self, trial: Trial, client: Command) -> None:
        number = self.random.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        trial.detach(client, signal.SIGKILL if self.chance("kill_heaptrack", 0.1) else number)
        self.tally["detaches"] += 1

    def check(self, trial: Trial, recording: Recording) -> None:
        status, said = recording.command.wait(), recording.command.err
        if recording.command is not trial.program and status not in (0, 128 + signal.SIGKILL):
            if self.may_miss_exec(recording.command):
                self.tally["recordings with a stated gap"] += 1
                return
            raise Fault(f"heaptrack ended with {status}: {said}")
        figures = trial.read(recording)
        if not figures.report["complete"]:
            raise Fault(f"the recording is incomplete: {figures.warnings}")
        if figures.missed_calls and not OVERLAPPING.intersection(self.behaviours):
            raise Fault(f"calls are missed without cause: {figures.warnings}")
        if any("freed by a way" in text for text in figures.warnings):
            raise Fault(f"frees are missed: {figures.warnings}")
        if any("look up its id" in text for text in figures.warnings):
            raise Fault(f"a warning has the remedy for a mistyped id: {figures.warnings}")
        try:
            trial.check_figures(recording, figures)
        except Fault as fault:
            raise Fault(f"{fault}\n{recording.name}: {figures.warnings}\n{said}") from None
        self.tally["recordings with a stated gap" if figures.missed_calls else "recordings without a gap"] += 1
        self.tally["sampled recordings"] += figures.report["estimated"]
        self.tally["leak searches"] += "lost_bytes" in figures.report["totals"]
        for warning in {re.sub(r"^\S+: |\d+", "", text) for text in figures.warnings if not MISSED_CALLS.search(text)}:
            self.tally[f"warning: {warning}"] += 1

    def finish(self, trial: Trial) -> None:
        trial.finish()
        for recording in trial.recordings:
            self.check(trial, recording)

    def run_attached(self) -> None:
        with self.trial("attach") as trial:
            trial.start(*self.words)
            if self.random.random() < 0.7:
                self.work_and_maybe_snapshot(trial, 0.15)
            client = self.attach(trial)
            self.tally["first attaches"] += 1
            self.work_and_maybe_snapshot(trial, 0.15)
            if self.random.random() < 0.75:
                self.detach(trial, client)
                trial.let_work(self.random.randint(0, 4))
                if self.random.random() < 0.25:
                    self.attach(trial)
                    self.tally["later attaches"] += 1
                    trial.let_work(self.random.randint(1, 8))
            self.finish(trial)

    def run_ending_early(self) -> None:
        """The program ends while heaptrack is getting in, which may then fail, but only with a true cause."""
        with self.trial("early-end") as trial:
            trial.start(*self.words)
            client = trial.run("heaptrack", *trial.heaptrack("attached", self.pick_flags()), "-p", trial.board.pid)
            time.sleep(self.random.random() * 0.02)
            trial.finish()
            if client.wait() and not re.search("ended|ending|exit|zombie|another program", client.err):
                raise Fault(f"heaptrack ended with {client.wait()}: {client.err}")
            self.tally["ends during an attach"] += 1

    def run_interrupted(self) -> None:
        """heaptrack is killed while it is getting in. The program goes on, and can be attached to afterwards."""
        with self.trial("interrupted") as trial:
            trial.start(*self.words)
            client = trial.run("heaptrack", *trial.heaptrack("killed", self.pick_flags()), "-p", trial.board.pid)
            time.sleep(self.random.random() * 0.02)
            client.send(self.random.choice([signal.SIGINT, signal.SIGKILL]))
            client.wait()
            trial.let_work(self.random.randint(1, 8))
            self.attach(trial)
            trial.let_work(self.random.randint(1, 8))
            self.finish(trial)
            self.tally["attaches interrupted"] += 1

    def run_launched(self) -> None:
        with self.trial("launch") as trial:
            duration = ["--duration", f"{self.random.randint(1, 15)}ms"] * self.chance("duration", 0.2)
            trial.launch([*self.pick_flags(), *duration], self.words)
            self.work_and_maybe_snapshot(trial, 0.25)
            trial.let_work(self.random.randint(1, 8))
            self.finish(trial)

    def run_alone(self) -> None:
        with self.trial("alone") as trial:
            trial.start(*self.words)
            trial.let_work(60)
            trial.finish()

    def run(self) -> None:
        launches, ends_early = self.chance("launch", 0.5), self.chance("early_end", 0.1)
        is_interrupted = self.chance("kill_heaptrack", 0.1)
        self.run_attached()
        if launches:
            self.run_launched()
        if ends_early:
            self.run_ending_early()
        if is_interrupted:
            self.run_interrupted()
