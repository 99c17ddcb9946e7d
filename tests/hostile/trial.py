"""One run of the program, and the things that can be done to it meanwhile."""
import collections
import dataclasses
import signal
import time
from pathlib import Path
from typing import Optional, Sequence

from figures import Figures
from programs import (EXIT_STATUS, PATIENCE_SECONDS, Board, Command, Fault, Word, describe_threads, read_counts,
                      wait_until)

NO_LIMIT = 1 << 60


@dataclasses.dataclass
class Recording:
    name: str
    command: Command
    window: Optional[int]


class Trial:
    """As a context manager, it ends whatever it has started. `tally` counts what was done."""

    def __init__(self, commands: Path, options: Sequence[str], folder: Path, tally: collections.Counter[str]) -> None:
        self.commands, self.options, self.folder, self.tally = commands, options, folder, tally
        folder.mkdir()
        self.board = Board.create(folder)
        self.board.step_limit = NO_LIMIT
        self.started: list[Command] = []
        self.recordings: list[Recording] = []

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, _: object, error: Optional[BaseException], __: object) -> None:
        if isinstance(error, Fault):
            error.args = (f"{error}\n{self.describe()}",)
        for command in self.started:
            command.kill()

    def describe(self) -> str:
        """What was done last, and where the program's threads are."""
        lines = [f"last command: {' '.join(self.started[-1].words)}"]
        if self.started[-1] is not self.program:
            lines += self.started[-1].err.splitlines()[:3]
        return "\n".join(lines + ([] if self.program.has_ended() else describe_threads(self.board.pid)))

    def run(self, name: str, *words: Word) -> Command:
        self.started.append(Command(self.folder, f"{len(self.started)}-{name}", words))
        return self.started[-1]

    def heaptrack(self, name: str, flags: Sequence[str]) -> list[Word]:
        self.board.children_are_recorded = "--no-children" not in flags
        return [self.commands / "heaptrack", *self.options, *flags, "-o", name]

    def start(self, *words: Word) -> None:
        self.program = self.run("program", *words)
        wait_until(lambda: self.board.pid or self.fail_if_ended(), "start of the program")

    def launch(self, flags: Sequence[str], words: Sequence[Word], under: Sequence[Word] = ()) -> None:
        """With --duration there is no knowing which calls come in time, so none is counted."""
        self.board.window = 0 if "--duration" in flags else 1
        self.start(*under, *self.heaptrack("launched", flags), *words)
        self.recordings.append(Recording("launched", self.program, self.board.window or None))
        self.tally["launches"] += 1

    def fail_if_ended(self) -> bool:
        if self.program.has_ended() or "FAIL" in self.program.err:
            raise Fault(f"harm: the program ended early, with {self.program.wait()}: {self.program.err}")
        return False

    def let_work(self, steps: int) -> None:
        goal = self.board.steps_begun + steps
        wait_until(lambda: self.board.steps_done >= goal or self.fail_if_ended(), "progress of the program")

    def attach(self, flags: Sequence[str]) -> Command:
        """Returns heaptrack, which is either attached or has ended."""
        name = f"attached-{len(self.started)}"
        client = self.run("heaptrack", *self.heaptrack(name, flags), "-p", self.board.pid)
        wait_until(lambda: client.has_ended() or "attached" in client.err, "attach")
        if "attached" in client.err:
            self.board.window += 1
            self.recordings.append(Recording(name, client, self.board.window))
        return client

    def detach(self, client: Command, number: int = signal.SIGINT) -> int:
        self.board.window += 1
        # The pause is also the barrier between that store and the load below.
        time.sleep(0.0001)
        wait_until(lambda: not self.board.counted_steps_running or self.fail_if_ended(), "end of a step")
        client.send(number)
        return client.wait()

    def snapshot(self) -> Command:
        command = self.run("snapshot", self.commands / "heaptrack-graph", "snapshot", self.board.pid, "-o", "graph")
        command.wait()
        return command

    def finish(self) -> None:
        self.board.stop = 1
        status = self.program.wait()
        self.output = self.program.out_path.read_text()
        if status != EXIT_STATUS or not self.output.endswith("OK\n") or "FAIL" in self.program.err:
            raise Fault(f"harm: the program ended with {status}: {self.program.err}")

    def check_figures(self, recording: Recording, figures: Figures, has_stated_gap: bool = False) -> None:
        counts = read_counts(self.output, recording.window)
        figures.check_nothing_is_invented(counts)
        if not has_stated_gap:
            figures.check_totals(counts)
            figures.check_lost_blocks(counts)
            self.tally["calls compared"] += sum(sum(count.calls.values()) for count in counts.values())

    def read(self, recording: Recording) -> Figures:
        """The collector may still be finishing files after heaptrack has gone."""
        began = time.monotonic()
        while True:
            waited = time.monotonic() - began
            try:
                figures = Figures(self.commands / "heaptrack-print", self.folder / recording.name)
                if all(each["end"] for each in figures.report["recordings"]) or waited > PATIENCE_SECONDS:
                    return figures
            except Fault:
                if waited > PATIENCE_SECONDS:
                    raise
            time.sleep(0.01 + waited / 2)
