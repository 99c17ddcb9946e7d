"""Runs commands in turn, and measures each with everything that it starts."""
import ctypes
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BIN = Path(os.environ.get("HEAPTRACK_BUILD", ROOT / "build")).resolve() / "bin"
HEAPTRACK, PRINT = str(BIN / "heaptrack"), str(BIN / "heaptrack-print")
KDE_HEAPTRACK, KDE_PRINT = "/usr/bin/heaptrack", "/usr/bin/heaptrack_print"
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Command:
    words: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    load: Callable[[], None] | None = None  # Drives a server, and ends it.

    def under(self, *prefix: str) -> "Command":
        return Command([*prefix, *self.words], self.env, self.load)


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    largest_bytes: int  # The peak resident size of the largest process that the command waited for.
    daemon_bytes: int  # And of the largest that it did not: our collector.
    daemon_cpu_seconds: float = 0  # Their part of `cpu_seconds`.


def measure(command: Command) -> Cost:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    began = time.perf_counter()
    process = subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", "resident", *command.words],
                               stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                               env={**os.environ, **command.env})
    if command.load:
        command.load()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    cost = Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, 0, 0)
    if process.returncode:
        raise SystemExit(f"{' '.join(command.words)} failed; run it by hand to see why")
    cost.largest_bytes = int(Path("resident").read_text()) * 1024
    try:
        while True:
            usage = os.wait4(-1, 0)[2]
            cost.cpu_seconds += usage.ru_utime + usage.ru_stime
            cost.daemon_cpu_seconds += usage.ru_utime + usage.ru_stime
            cost.daemon_bytes = max(cost.daemon_bytes, usage.ru_maxrss * 1024)
    except ChildProcessError:
        return cost


def best(commands: Sequence[Command], runs: int) -> list[Cost]:
    """The fastest run of each, with the runs interleaved."""
    rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [min((costs[i] for costs in rounds), key=lambda cost: cost.seconds) for i in range(len(commands))]


def between_plain_runs(plain: Command, command: Command, runs: int) -> list[tuple[Cost, Cost]]:
    """Each run of the command, after the mean of the plain runs on either side of it. On a machine whose speed drifts,
    the median difference within these pairs is much steadier than the difference of two fastest runs."""
    costs = [measure(each) for each in [plain, command] * runs + [plain]]
    return [(Cost((before.seconds + after.seconds) / 2, (before.cpu_seconds + after.cpu_seconds) / 2,
                  before.largest_bytes, 0), cost) for before, cost, after in zip(costs[::2], costs[1::2], costs[2::2])]


def output_of(*words: str) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def compile_program(source: Path, *flags: str) -> str:
    output_of("cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT}", str(source), "-o", source.stem, *flags)
    return f"./{source.stem}"


def print_table(title: str, *heads: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n|---{'|--:' * (len(heads) - 1)}|", flush=True)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
