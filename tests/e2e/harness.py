"""Drives the built commands from outside, as a user does."""
import contextlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import compiled

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PROGRAMS, WORKLOADS = HERE / "programs", ROOT / "tests" / "bench" / "workloads"
BUILD = Path(os.environ.get("HEAPTRACK_BUILD", ROOT / "build")).resolve()
HEAPTRACK, PRINT, GRAPH, REPLAY = (BUILD / "bin" / f"heaptrack{name}" for name in ("", "-print", "-graph", "-replay"))
EXPORT = BUILD / "bin" / "heaptrack-export"
PRIVATE = BUILD / "libexec" / "heaptrack-c"
KDE_HEAPTRACK, KDE_PRINT = "/usr/bin/heaptrack", "/usr/bin/heaptrack_print"
# The emulated machine lacks KDE's.
READERS = [reader for reader in (PRINT, KDE_PRINT) if reader == PRINT or os.path.exists(reader)]
PYTHON = "/usr/bin/python3"
IS_AARCH64 = platform.machine() == "aarch64"
LOADER = "/lib/ld-linux-aarch64.so.1" if IS_AARCH64 else "/lib64/ld-linux-x86-64.so.2"
PAGE_BYTES = os.sysconf("SC_PAGESIZE")
# ctest runs some files a second time, with the options that choose libunwind and the FIFO.
MECHANISMS = os.environ.get("HEAPTRACK_MECHANISMS", "").split()
# How many times longer to wait for anything, on a slow machine such as an emulated one.
PATIENCE = int(os.environ.get("HEAPTRACK_PATIENCE", 1))

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def needs(*commands):
    missing = [command for command in commands if not shutil.which(command)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' '.join(missing)}")


def wait_for(condition, what, seconds=20):
    deadline = time.monotonic() + seconds * PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"no {what} within {seconds * PATIENCE} s"
        time.sleep(0.005)


def stop(pid):
    """A process's other threads run on until the one that takes the signal has had a processor."""
    def is_stopped():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return all(") T " in stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat"))
        return False

    os.kill(pid, signal.SIGSTOP)
    wait_for(is_stopped, "stop")


_started = []


class Process:
    """A command in a process group of its own, with its output in files."""

    def __init__(self, *command, env=None, **options):
        self.out_path, self.err_path = (Path(f"{len(_started)}.{name}").resolve() for name in ("out", "err"))
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
            self.popen = subprocess.Popen([str(word) for word in command], env={**os.environ, **(env or {})},
                                          start_new_session=True, **options)
        self.pid = self.popen.pid
        _started.append(self.popen)

    @property
    def out(self):
        return self.out_path.read_text(errors="replace")

    @property
    def err(self):
        return self.err_path.read_text(errors="replace")

    def wait(self, seconds=120):
        return self.popen.wait(seconds * PATIENCE)

    def ready(self):
        wait_for(lambda: "READY" in self.out, "READY from the program")
        return self

    def succeeds(self, seconds=120):
        status = self.wait(seconds)
        assert status == 0, f"{self.popen.args} ended with {status}: {self.out[-500:]} {self.err[-2000:]}"
        return self


def end_started_processes():
    for popen in _started:
        if popen.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(popen.pid, signal.SIGKILL)
            popen.wait()
    _started.clear()


def run(*command, seconds=120, **options):
    return Process(*command, **options).succeeds(seconds).out


def run_json(*command):
    return json.loads(run(*command))


def build(source, *flags, output=None, compiler=None, folder=PROGRAMS):
    """Compiles a file of programs/ into the current folder. A first line `// build: FLAGS` adds flags."""
    path = folder / source
    text = path.read_text()
    extra = re.match(r"// build: (.*)", text)
    compiler = compiler or ("c++" if path.suffix == ".cpp" else "cc")
    flags = [*(extra[1].split() if extra else []), *flags]
    output = Path(output or path.stem).resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    # A process may still run the old file, and an emulated machine would not notice that its host has replaced it.
    output.unlink(missing_ok=True)
    kept = folder in (PROGRAMS, WORKLOADS) and compiled.place_of(ROOT / "build" / "test-programs", compiler, path,
                                                                 flags, [folder, ROOT / "preload"])
    if kept and kept.exists():
        shutil.copy(kept, output)
        return output
    run(compiler, "-O2", "-g", "-pthread", f"-I{ROOT}/preload", path, *flags, "-o", output)
    if kept:
        compiled.keep(output, kept)
    return output


def record(*command, name="rec", flags=(), **options):
    return Process(HEAPTRACK, *MECHANISMS, *flags, "-o", name, *command, **options)


def attach(pid, name="rec", flags=()):
    client = Process(HEAPTRACK, *MECHANISMS, *flags, "-o", name, "-p", pid)
    wait_for(lambda: "attached" in client.err or client.popen.poll() is not None, "attach")
    assert client.popen.poll() in (None, 0), client.err
    return client


def child_named(name, parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return next(int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text().startswith(name))


def resident_kb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def collector_of(process):
    return child_named("heaptrack-coll", process.pid)


def detach(client):
    os.killpg(client.pid, signal.SIGINT)
    return client.succeeds(20)


def recordings(name="rec"):
    return [Path(f"{name}.zst"), *sorted(Path(f"{name}.children").glob("*.zst"))]


def text_of(file="rec.zst"):
    return run("zstd", "-dc", file)


def report(*words, file="rec.zst"):
    return run_json(PRINT, "--json", file, *words)


def stacks(cost, files=("rec.zst",), reader=PRINT):
    """Every stack as (function names, outermost first; value)."""
    found = []
    for file in files:
        run(reader, file, "--flamegraph-cost-type", cost, "-F", "folded.txt")
        for line in Path("folded.txt").read_text(errors="replace").splitlines():
            frames, _, value = line.rpartition(" ")
            found.append(([frame.split(" (")[0] for frame in frames.split(";") if frame], int(value)))
    return found


def under(function, rows):
    return sum(value for frames, value in rows if function in frames)


def wait_for_recording(condition, what):
    """Asks the condition only once the recording in progress can be read."""
    file = Path("rec.zst")
    wait_for(lambda: file.exists() and file.stat().st_size and condition(), what)


def wait_until_reading_input(pid):
    wait_for(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith(f"{63 if IS_AARCH64 else 0} 0x0 "), "read")


def expect_cost(cost, files=("rec.zst",), reader=PRINT, **answers):
    rows = stacks(cost, files, reader)
    assert {name: under(name, rows) for name in answers} == answers


def expect(files=("rec.zst",), reader=PRINT, **answers):
    """Each answer is function=(calls, leaked bytes)."""
    calls, leaked = stacks("allocations", files, reader), stacks("leaked", files, reader)
    assert {name: (under(name, calls), under(name, leaked)) for name in answers} == answers


def build_plugin(letter, folder="."):
    """Each plugin_run() of plugin_a.so leaks 4001 bytes, and of plugin_b.so 5002."""
    return build("plugin.c", "-shared", "-fPIC", f"-DSITE=plugin_{letter}", f"-DSIZE={dict(a=4001, b=5002)[letter]}",
                 output=f"{folder}/plugin_{letter}.so")
