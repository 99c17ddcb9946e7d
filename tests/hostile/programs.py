"""Builds the program of program/, and steers one run of it through its board."""
import argparse
import collections
import contextlib
import ctypes
import dataclasses
import fcntl
import hashlib
import mmap
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable, Optional, Sequence, Union

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEAPTRACK_BUILD", HERE.parent.parent / "build")).resolve()
VARIANTS = {
    "optimised": ["-O2"],
    "plain": ["-O0", "-fno-pie", "-no-pie"],
    "frame-pointers": ["-O1", "-fno-omit-frame-pointer", "-fstack-protector-all"],
    "bound-now": ["-Os", "-fno-plt", "-Wl,-z,now,-z,relro"],
    "jemalloc": ["-O1", "-ljemalloc"],
}
BUILT_IN_VARIANTS = {
    "built-in-jemalloc": ["-O2", "-l:libjemalloc_pic.a"],
}
EXIT_STATUS = 7
PATIENCE_SECONDS = int(os.environ.get("HOSTILE_PATIENCE_SECONDS", 30))

Word = Union[str, int, Path]


class Fault(Exception):
    """The program was harmed, or heaptrack said something wrong."""


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count(), help="programs at once")
    parser.add_argument("--bin", type=Path, default=BUILD / "bin", help="the folder of the heaptrack to test")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the files of failed runs here")


def compile_once(name: str, sources: Sequence[Path], flags: Sequence[str]) -> Path:
    """Keeps what it builds until a source or a flag changes. Several runners may share the folder."""
    folder = Path(os.environ.get("HOSTILE_BUILD", BUILD / "tests" / "hostile"))
    folder.mkdir(parents=True, exist_ok=True)
    output, stamp = folder / name, folder / f"{name}.stamp"
    inputs = [path.read_bytes() for path in (*sources, HERE / "program" / "hostile.h")]
    digest = hashlib.sha256(repr((inputs, flags)).encode()).hexdigest()
    with stamp.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if stamp.read_text() != digest or not output.exists():
            subprocess.run(["cc", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-pthread", *sources, *flags,
                            "-o", output], check=True)
            stamp.write_text(digest)
    return output


def build(variant: str) -> Path:
    plugin = HERE / "program" / "plugin.c"
    compile_once(f"{variant}-a.so", [plugin], ["-O2", "-shared", "-nostdlib", "-fPIC"])
    compile_once(f"{variant}-b.so", [plugin], ["-O2", "-shared", "-nostdlib", "-fPIC", "-DSECOND"])
    sources = sorted(set(plugin.parent.glob("*.c")) - {plugin})
    flags = VARIANTS.get(variant) or BUILT_IN_VARIANTS[variant]
    return compile_once(variant, sources, [*flags, "-rdynamic", "-lm", "-ldl", "-lrt"])


def list_behaviours(program: Path) -> list[str]:
    return subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()


def wait_until(condition: Callable[[], object], what: str) -> None:
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        if waited > PATIENCE_SECONDS:
            raise Fault(f"hang: no {what} within {PATIENCE_SECONDS} s")
        time.sleep(0.001 + waited / 10)


def describe_threads(pid: int) -> list[str]:
    """A line for each thread of a process and of its descendants, with its system call and blocked signals."""
    lines = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            status = dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines())
            call = " ".join((task / "syscall").read_text().split()[:3])
            lines.append(f"thread {pid}/{task.name}: {status['State']}, call {call}, blocks {status['SigBlk']}")
            for child in (task / "children").read_text().split():
                lines += describe_threads(int(child))
    return lines


class Command:
    """A command in a process group of its own, with its output in files."""

    def __init__(self, folder: Path, name: str, words: Sequence[Word]) -> None:
        self.name, self.words = name, [str(word) for word in words]
        self.out_path, self.err_path = folder / f"{name}.out", folder / f"{name}.err"
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            self.popen = subprocess.Popen(self.words, cwd=folder, stdin=subprocess.DEVNULL,
                                          stdout=out, stderr=err, start_new_session=True)

    @property
    def err(self) -> str:
        return self.err_path.read_text(errors="replace").strip()

    def has_ended(self) -> bool:
        """Leaves it unreaped, so that its id stays ours for kill()."""
        return bool(os.waitid(os.P_PID, self.popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def wait(self) -> int:
        wait_until(self.has_ended, f"end of {self.name}")
        ending = os.waitid(os.P_PID, self.popen.pid, os.WEXITED | os.WNOWAIT)
        assert ending
        return ending.si_status if ending.si_code == os.CLD_EXITED else 128 + ending.si_status

    def send(self, number: int) -> None:
        os.kill(self.popen.pid, number)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Board(ctypes.Structure):
    """The start of `struct board` in program/hostile.h, which explains it."""
    _fields_ = [(name, ctypes.c_uint64) for name in (
        "window", "step_limit", "stop", "children_are_recorded",
        "pid", "steps_begun", "steps_done", "counted_steps_running")]

    @classmethod
    def create(cls, folder: Path) -> "Board":
        with (folder / "board").open("w+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))


@dataclasses.dataclass
class SiteCount:
    """What the program says that it did at one site in one window. Calls are by route and path."""
    allocated_bytes: int = 0
    live_bytes: int = 0
    calls: collections.Counter[tuple[int, int]] = dataclasses.field(default_factory=collections.Counter)


def read_counts(output: str, window: Optional[int]) -> dict[int, SiteCount]:
    counts: dict[int, SiteCount] = collections.defaultdict(SiteCount)
    for line in output.splitlines()[:-1]:
        kind, *words = line.split()
        in_window, site, *numbers = map(int, words)
        if in_window == window and kind == "bytes":
            counts[site].allocated_bytes, counts[site].live_bytes = numbers
        elif in_window == window:
            counts[site].calls[numbers[0], numbers[1]] = numbers[2]
    return counts
