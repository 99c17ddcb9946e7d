#!/usr/bin/env python3
"""Measures attaching beside KDE heaptrack, or with --soak attaches to busy programs again and again. Run it as root."""
import argparse
import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import HEAPTRACK, HERE, KDE_HEAPTRACK, ROOT, compile_program

# A fresh program every few cycles, so that loading the library is soaked as well as attaching again.
CYCLES_PER_PROGRAM = 5
SOAKED = ["busy threads", "busy-jemalloc threads", "busy-tcmalloc threads", "busy-mimalloc threads", "busy calloc",
          "busy dlopen", "busy dlopen_threads", "busy fork", "busy signals", "registers"]
# With --built-in, every attach is the first to its process.
BUILT_IN = {"jemalloc": ["-l:libjemalloc_pic.a", "-lm"], "tcmalloc": ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]}
BUILT_IN_MODES = ["threads", "dlopen_threads", "threads", "fork", "threads", "signals"]


def build(source: str, output: str, *flags: str) -> None:
    subprocess.run(["cc", "-O2", "-g", "-pthread", "-march=native", ROOT / f"tests/e2e/programs/attach_{source}.c",
                    "-o", output, *flags], check=True)


@contextlib.contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                               text=True, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def read_until(process: subprocess.Popen[str], pattern: str) -> str:
    assert process.stdout
    said = ""
    for line in process.stdout:
        said += line
        if re.search(pattern, line):
            return line
    sys.exit(f"{process.args!r} ended with {process.wait()}: {said}")


def finish(target: subprocess.Popen[str]) -> str:
    Path("stop").touch()
    said = target.communicate(timeout=30)[0]
    Path("stop").unlink()
    if target.returncode != 0 or not said.endswith("OK\n"):
        sys.exit(f"{target.args!r} ended with {target.returncode}: {said}")
    return said


def measure_once(tool: str | None) -> tuple[float, float]:
    """Milliseconds until the tool says that it has attached, and the program's longest pause."""
    with running("./pauses") as target:
        read_until(target, "READY")
        if not tool:
            time.sleep(0.05)
            return 0, float(finish(target).split()[0])
        start = time.monotonic()
        with running(tool, "-o", "recording", "-p", str(target.pid)) as client:
            read_until(client, "attached to|injection finished")
            attach_ms = (time.monotonic() - start) * 1000
            time.sleep(0.02)
            pause_ms = float(finish(target).split()[0])
            client.communicate(timeout=60)
            return attach_ms, pause_ms


def find_tools() -> dict[str, str | None]:
    tools: dict[str, str | None] = {"no profiler": None, "heaptrack": HEAPTRACK}
    if os.path.exists(KDE_HEAPTRACK) and shutil.which("gdb"):
        tools["KDE heaptrack"] = KDE_HEAPTRACK
    return tools


def measure(rounds: int) -> None:
    build("pauses", "pauses")
    print(f"{'median (worst) of ' + str(rounds):24}{'time to attach':>22}{'longest pause':>22}")
    for name, tool in find_tools().items():
        columns = zip(*(measure_once(tool) for _ in range(rounds)))
        cells = (f"{statistics.median(times):.1f} ({max(times):.1f}) ms" if any(times) else "" for times in columns)
        print(f"{name:24}" + "".join(f"{cell:>22}" for cell in cells))


def measure_tree(rounds: int) -> None:
    build("workers", "workers")
    times = []
    for _ in range(rounds):
        with running("./workers", "pool", "50") as target:
            read_until(target, "READY")
            start = time.monotonic()
            with running(HEAPTRACK, "-o", "recording", "--tree", "-p", str(target.pid)) as client:
                read_until(client, "and 100 more")
                times.append((time.monotonic() - start) * 1000)
                finish(target)
                client.communicate(timeout=60)
    print(f"{'--tree, 100 workers':24}{f'{statistics.median(times):.0f} ({max(times):.0f}) ms':>22}")


def time_calls(command: list[str], tool: str | None) -> float:
    with running(*command) as target:
        read_until(target, "READY")
        if not tool:
            return float(finish(target).split()[0])
        with running(tool, "-o", "recording", "-p", str(target.pid)) as client:
            read_until(client, "attached to|injection finished")
            call_ns = float(finish(target).split()[0])
            client.communicate(timeout=60)
            return call_ns


def measure_calls() -> None:
    program = compile_program(HERE / "workloads/timed_churn.c")
    print(f"\n{'fastest of 3':24}{'malloc and free':>22}")
    cases = [(name, [program], tool) for name, tool in find_tools().items()]
    cases.insert(1, ("heaptrack, launched", [HEAPTRACK, "-q", "-o", "recording", program], None))
    for name, command, tool in cases:
        print(f"{name:24}{min(time_calls(command, tool) for _ in range(3)):19.1f} ns")


def cycle(target: subprocess.Popen[str]) -> None:
    with running(HEAPTRACK, "--duration", "10ms", "-o", "recording", "-p", str(target.pid)) as client:
        said = client.communicate(timeout=60)[0]
        if client.returncode != 0:
            sys.exit(f"heaptrack on {target.args!r} ended with {client.returncode}: {said}")
    shutil.rmtree("recording.children", ignore_errors=True)


def soak(cycles: int) -> None:
    build("busy", "busy")
    build("registers", "registers")
    build("plugin", "attach_plugin.so", "-shared", "-fPIC")
    for allocator in ("jemalloc", "tcmalloc", "mimalloc"):
        build("busy", f"busy-{allocator}", f"-l{allocator}")
    for number, first in enumerate(range(0, cycles, CYCLES_PER_PROGRAM)):
        with running(*f"./{SOAKED[number % len(SOAKED)]}".split()) as target:
            read_until(target, "READY")
            for _ in range(min(CYCLES_PER_PROGRAM, cycles - first)):
                cycle(target)
            finish(target)
    print(f"{cycles} cycles with no hang, crash or refusal")


def soak_built_in(cycles: int) -> None:
    build("plugin", "attach_plugin.so", "-shared", "-fPIC")
    for allocator, flags in BUILT_IN.items():
        build("busy", allocator, *flags)
    commands = [(f"./{allocator}", mode) for mode in BUILT_IN_MODES for allocator in BUILT_IN]
    for number in range(cycles):
        with running(*commands[number % len(commands)]) as target:
            read_until(target, "READY")
            cycle(target)
            finish(target)
    print(f"{cycles} cycles with no hang, crash or refusal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11, help="measurements for each tool")
    parser.add_argument("--soak", type=int, metavar="CYCLES", help="attach and detach so many times")
    parser.add_argument("--built-in", action="store_true", help="soak programs that have an allocator built in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.soak:
            (soak_built_in if options.built_in else soak)(options.soak)
        else:
            measure(options.rounds)
            measure_tree(options.rounds)
            measure_calls()


if __name__ == "__main__":
    main()
