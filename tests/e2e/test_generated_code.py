"""Generated code is named from perf maps and jitdumps, whenever they appear and whatever is in them."""
import json
import os
import re
import struct
import subprocess
import time
from pathlib import Path

import pytest

import harness as h
from frames import Frames
from made_up import Recording

NODE_SWITCHES = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
JAVA_MAP_SWITCHES = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
# Compiles the program's own methods before they run, each on its own.
JAVA_COMPILING = ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:CompileCommand=quiet",
                  "-XX:CompileCommand=compileonly,Buffers::*"]

maps = []


@pytest.fixture(autouse=True)
def remove_maps():
    yield
    while maps:
        maps.pop().unlink(missing_ok=True)


def map_of(pid):
    maps.append(Path(f"/tmp/perf-{pid}.map"))
    return maps[-1]


def report_text(*words, file="rec.zst"):
    return " ".join(h.run(h.PRINT, file, *words).split())


class Program:
    """generated_code.c, under heaptrack or else on its own."""

    def __init__(self, *prefix, start=h.record, **options):
        self.process = start(*prefix, h.build("generated_code.c"), stdin=subprocess.PIPE, **options).ready()
        address, pid, _ = self.process.out.split()
        self.address, self.pid, self.leaked = int(address, 16), int(pid), 0

    def send(self, line):
        self.process.popen.stdin.write(f"{line}\n".encode())
        self.process.popen.stdin.flush()

    def leak(self, size, count):
        """Returns once the recording has these blocks. So many from one stack are sent by that stack's number."""
        self.send(f"{size} {count}")
        self.leaked += size * count
        h.wait_for_recording(lambda: h.under("main", h.stacks("leaked")) >= self.leaked, "blocks")

    def line(self, name):
        return f"{self.address:x} 8 {name}\n"

    def list(self, name):
        with map_of(self.pid).open("a") as file:
            file.write(self.line(name))

    def end(self):
        self.process.popen.stdin.close()
        self.process.succeeds()


def dump_header():
    return struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 0, 0, 0)


def dump_record(type_, fields):
    return struct.pack("<2IQ", type_, 16 + len(fields), time.monotonic_ns()) + fields


def dump_load(address, name, code=bytes(8)):
    return dump_record(0, struct.pack("<2I4Q", 0, 0, address, address, 8, 0) + name.encode() + b"\0" + code)


@pytest.mark.parametrize("flags", [[], ["--unwind=libunwind", "--transport=fifo"]])
def test_a_reused_address_has_the_name_of_its_time(flags):
    program = Program(flags=flags)
    for name, size in ("first", 10000), ("second", 20000), ("first", 30000):
        program.list(name)
        program.leak(size, 300)
    program.end()
    h.expect(first=(600, 300 * 40000), second=(300, 300 * 20000))
    assert "were reused" in report_text()


def test_a_program_that_ends_at_once_has_names():
    program = Program()
    program.list("brief")
    program.send("100000 1")
    program.end()
    h.expect(brief=(1, 100000))
    assert "Note:" not in report_text()


def test_a_late_map_names_earlier_stacks():
    program = Program()
    program.leak(10000, 300)
    assert "write a perf map or a jitdump" in report_text()
    map_of(program.pid).write_text(program.line("JS:*tardy /srv/my app/a.js:12:3"))
    program.end()
    text = report_text()
    assert "tardy (a.js:12)" in text and "named only after it had run" in text and "perf map" not in text
    h.expect(tardy=(300, 3000000))
    h.run(h.HEAPTRACK, "--interpret", "rec.zst")
    h.expect(tardy=(300, 3000000))
    assert "give the file's path" in h.run("sh", "-c", f"cat rec.zst | {h.PRINT} -")
    assert "calls to allocation functions" in h.run(h.KDE_PRINT, "rec.zst")


def test_a_map_may_be_rewritten_or_replaced():
    program = Program()
    path = map_of(program.pid)
    path.write_text(program.line("one"))
    program.leak(10000, 1)
    path.write_text(program.line("two"))
    program.leak(20000, 1)
    path.unlink()
    path.write_text(program.line("three"))
    program.leak(30000, 1)
    program.end()
    h.expect(one=(1, 10000), two=(1, 20000), three=(1, 30000))


def test_rubbish_in_a_map_is_skipped():
    program = Program()
    rubbish = [os.urandom(1000).replace(b" ", b""), b"1 2 " + b"x" * 3000000, b"ffffffffffffffff ff wraps", b"1" * 40]
    map_of(program.pid).write_bytes(b"\n".join([*rubbish, program.line("a\tb\033[2J" + "c" * 9000).encode(),
                                                program.line("unfinished").encode()[:-1]]))
    program.leak(10000, 1)
    program.end()
    h.expect(**{"a?b?[2J" + "c" * 2040: (1, 10000)})


@pytest.mark.parametrize("fault, reason", [
    ("link", "is not a regular file"), ("fifo", "is not a regular file"), ("old", "is older than the process"),
    pytest.param("owner", "belongs to another user", marks=h.needs_root)])
def test_a_map_that_may_not_be_the_processs_is_refused(fault, reason):
    program = Program()
    path = map_of(program.pid)
    path.unlink(missing_ok=True)
    if fault == "link":
        Path("other").write_text(program.line("secret"))
        path.symlink_to(Path("other").resolve())
    elif fault == "fifo":
        os.mkfifo(path)
    else:
        path.write_text(program.line("secret"))
        os.utime(path, (1, 1)) if fault == "old" else os.chown(path, 12345, -1)
    program.send("100000 1")
    program.end()
    text = report_text()
    assert f"{path}: it {reason}" in text and "secret" not in h.text_of()


def test_a_jitdump_gives_lines_and_follows_moves():
    program = Program()
    path, old = Path(f"elsewhere/jit-{program.pid}.dump").resolve(), 0x1000
    path.parent.mkdir()
    entries = [(0, 10, b"rules.lua"), (4, 11, b"\xff"), (6, 12, b"\xff")]
    lines = b"".join(struct.pack("<Q2I", old + offset, line, 0) + file + b"\0" for offset, line, file in entries)
    path.write_bytes(dump_header() + dump_load(0x2000, "huge", bytes(3000000)) + dump_record(77, bytes(9)) +
                     dump_record(2, struct.pack("<2Q", old, len(entries)) + lines) + dump_load(old, "moved") +
                     dump_record(1, struct.pack("<2I5Q", 0, 0, 0, old, program.address, 8, 0)))
    program.send(path)
    program.leak(100000, 1)
    program.end()
    assert "moved (rules.lua:11)" in report_text()


def test_a_buffered_jitdump_is_read_by_its_times():
    program = Program()
    path = Path(f"jit-{program.pid}.dump")
    path.write_bytes(dump_header() + dump_load(program.address, "earlier"))
    held_back = dump_load(program.address, "right")
    program.leak(100000, 1)
    with path.open("ab") as file:
        file.write(held_back + dump_load(program.address, "later"))
    program.end()
    h.expect(right=(1, 100000), earlier=(0, 0), later=(0, 0))


def test_each_part_of_a_rotated_run_has_the_names():
    program = Program(name="parts", flags=["--rotate", "1s"])
    program.list("carried")
    program.send("10000 300")
    h.wait_for(lambda: len(list(Path("parts").glob("*.zst"))) >= 3, "third part", 60)
    program.end()
    h.expect_cost("leaked", sorted(Path("parts").glob("*.zst"))[-1:], carried=3000000)


@h.needs_root
def test_the_map_is_found_by_the_processs_own_root_and_pid():
    script = 'mount -t tmpfs none /tmp && exec "./${0##*/}"'
    program = Program("unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c", script, start=h.Process)
    [pid] = Path(f"/proc/{program.process.pid}/task/{program.process.pid}/children").read_text().split()
    assert program.pid == 1
    Path(f"/proc/{pid}/root/tmp/perf-1.map").write_text(program.line("contained"))
    client = h.attach(pid)
    program.leak(100000, 1)
    h.detach(client)
    h.expect(contained=(1, 100000))


def recorded_pid():
    return int(re.search(r"^#process (\w+)", h.text_of(), re.MULTILINE)[1], 16)


def record_node(*switches):
    out = h.record("node", *switches, h.PROGRAMS / "buffers.js").succeeds().out
    map_of(recorded_pid())
    return dict(map(json.loads, out.splitlines()))


@h.needs("node")
def test_stacks_are_those_that_node_sees():
    told = record_node(*NODE_SWITCHES, "--no-turbo-inlining")
    frames = Frames()
    assert sorted(told) == [7001, 7002, 7003]
    for size, theirs in told.items():
        own = [name for name in theirs if name in ("keep", "recurse", "hot", "main", "later")]
        nodes = [node for bytes_, node in frames.kinds if bytes_ == size]
        assert nodes
        for node in nodes:
            ours = []
            while node:
                address, node = node
                ours += [name for name, file, _ in address.frames if file == "buffers.js" and name != "<anonymous>"]
            assert ours == own
    text = report_text()
    assert "keep (buffers.js:6), " in text and "Run node with" not in text and "unwind tables" not in text


@h.needs("node")
def test_nodes_jitdump_names_functions():
    record_node("--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
    assert h.under("hot", h.stacks("peak")) >= 4000 * 7002


@h.needs("node")
@pytest.mark.parametrize("switches", [[], ["--perf-basic-prof", "--no-opt", "--no-sparkplug"]])
def test_the_report_gives_nodes_switches(switches):
    record_node(*switches)
    assert f"Run node with {' '.join(NODE_SWITCHES)}" in report_text()


def test_gaps_in_javas_map_are_not_put_down_to_a_missing_map():
    recording = Recording()
    caller = recording.trace(("App.main()", ":0", "[java]"))
    discarded = recording.define("t", f"{recording.define('i', '7000 0'):x} {caller:x}")
    recording.sizes.append(5000)
    recording.allocate(recording.define("a", f"{5000:x} {discarded:x}"))
    recording.save()
    assert "-XX:-MethodFlushing" in report_text() and "DumpPerfMapAtExit" not in report_text()


def start_java(*switches):
    h.run("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", h.PROGRAMS / "Buffers.java")
    process = h.record("java", "-XX:+UseSerialGC", "-XX:MaxDirectMemorySize=200m", *switches, "-cp", ".", "Buffers",
                       stdin=subprocess.PIPE)
    h.wait_for(lambda: "READY" in process.out, "READY from Java", 120)
    h.wait_for_recording(lambda: True, "chunk")
    pid = recorded_pid()
    map_of(pid)
    return process, pid


def end_java(process):
    process.popen.stdin.close()
    return process.succeeds().out


@h.needs("java", "javac", "jcmd")
@pytest.mark.parametrize("by_request", [False, True])
def test_stacks_are_those_that_java_sees(by_request):
    process, pid = start_java("-XX:+PreserveFramePointer", *JAVA_COMPILING, *([] if by_request else JAVA_MAP_SWITCHES))
    if by_request:
        h.run("jcmd", pid, "Compiler.perfmap")
    told = {int(size): names for size, *names in map(str.split, end_java(process).splitlines()) if size.isdigit()}
    rows = h.stacks("peak")
    assert sorted(told) == [70000008, 70000016]
    for size, theirs in told.items():
        [stack] = [frames for frames, bytes_ in rows if bytes_ == size]
        assert [name.split("(")[0] for name in reversed(stack) if name.startswith("Buffers.")] == theirs
    text = report_text()
    assert re.search(r"Buffers.keep\(\), (partly )?via Unsafe_", text) and "-Xcomp to name" in text
    assert "DumpPerfMapAtExit, or" not in text and "Stacks:" not in text


@h.needs("java", "javac")
def test_the_report_gives_javas_switches():
    end_java(start_java(*JAVA_COMPILING)[0])
    text = report_text()
    assert f"Run java with {' '.join(JAVA_MAP_SWITCHES)}" in text and "runs with -XX:+PreserveFramePointer" in text
