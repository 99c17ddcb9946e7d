"""heaptrack-export --listen, and how the exporter follows a run."""
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

import harness as h
from made_up import Recording, leaking
from pprof_file import Profile


class Exporter(h.Process):
    def __init__(self, path, *words):
        super().__init__(h.EXPORT, path, "--listen", "0", *words)
        h.wait_for(lambda: "/debug/pprof/heap\n" in self.err or self.popen.poll() is not None, "start")
        self.port = int(re.search(r"serving http://127\.0\.0\.1:(\d+)/", self.err)[1])
        self.url = f"http://127.0.0.1:{self.port}/debug/pprof"

    def scrape(self, name="allocs"):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/{name}", timeout=60) as body:
            return Profile(body.read())

    def wait_for_totals(self, *totals):
        h.wait_for(lambda: self.scrape().totals() == list(totals), f"totals of {totals}")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        return self.succeeds()


def write(recording, path):
    """Appends the chunks that are new. A time of change in the future stands in for the collector's lock."""
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "ab") as file:
        file.write(b"".join(recording.chunks))
    recording.chunks.clear()
    os.utime(path, (2**32, 2**32))


def process(pid, **bytes_by_function):
    recording = Recording(f"#process {pid:x} 1 {1_800_000_000_000 + pid:x}")
    for function, size in bytes_by_function.items():
        recording.allocate(recording.kind(size, "main", function))
    recording.end_chunk()
    return recording


def end(recording, how="exit 0"):
    recording.record(f"#end {how}")
    recording.end_chunk()
    return recording


def test_memory_does_not_follow_the_length_of_the_recordings():
    def exporter_kb(folder, ticks):
        for pid in range(1, 41):
            recording = process(pid, leak=100)
            for _ in range(ticks):
                recording.tick()
            recording.end_chunk()
            write(recording, f"{folder}/{pid}.zst")
        exporter = Exporter(folder)
        exporter.wait_for_totals(40, 4000, 40, 4000)
        return h.resident_kb(exporter.pid)

    assert exporter_kb("long", 4000) < exporter_kb("short", 10) + 15_000


@h.needs("go")
def test_go_tool_pprof_pulls_a_rotating_run():
    recorder = h.record(h.build("leak_on_request.c"), name="app", flags=["--rotate", "200ms", "--keep", "1h"],
                        stdin=subprocess.PIPE)
    h.wait_for(Path("app").exists, "folder")
    exporter = Exporter("app")
    for count in 1, 2, 3:
        files = len(os.listdir("app"))
        recorder.popen.stdin.write(b"aaf")
        recorder.popen.stdin.flush()
        h.wait_for(lambda: exporter.scrape().total("alloc_objects", "leak_large") == 2 * count, "allocations")
        h.wait_for(lambda: len(os.listdir("app")) > files + 1, "rotation")
    for file in sorted(Path("app").iterdir())[:2]:
        file.unlink()
    for name, kind, size in ("heap", "inuse_space", 3_000_000), ("allocs", "alloc_space", 6_000_000):
        top = h.run("go", "tool", "pprof", "-top", "-unit=B", f"-sample_index={kind}", f"{exporter.url}/{name}",
                    env={"PPROF_TMPDIR": ".", "GOPROXY": "off", "GOTOOLCHAIN": "local"})
        assert re.search(rf" {size}B .* leak_large\n", top) and "File: leak_on_request" in top
    assert exporter.scrape().duration_ms == 0 and exporter.stop().err.count("heaptrack-export") <= 2


def test_a_folder_that_has_been_quiet_is_listed_again_when_it_changes():
    program = h.build("steady.c")
    h.record(program, 2, name="app", flags=["--rotate", "1h"]).succeeds()
    os.utime("app", (0, 0))
    exporter = Exporter("app")
    assert exporter.scrape().total("alloc_objects", "steady_leak") == 2
    h.record(program, 3, name="app", flags=["--rotate", "1h"]).succeeds()
    os.utime("app", (0, 0))
    h.wait_for(lambda: exporter.scrape().total("alloc_objects", "steady_leak") == 5, "second run")
    assert exporter.scrape().total("inuse_objects", "steady_leak") == 3


def test_an_ended_child_keeps_its_allocations_and_loses_its_blocks():
    parent, child = process(1, cache=100), process(2, buffer=20)
    write(parent, "rec.zst")
    exporter = Exporter("rec.zst", "--by-pid")
    write(child, "rec.children/app.2.zst")
    exporter.wait_for_totals(2, 120, 2, 120)
    assert exporter.scrape().total("inuse_space", pid="2") == 20
    write(end(child), "rec.children/app.2.zst")
    exporter.wait_for_totals(2, 120, 1, 100)
    parent.tick(1000)
    write(end(parent), "rec.zst")
    h.wait_for(lambda: "The run has ended" in str(exporter.scrape().comments), "end")
    assert exporter.scrape().totals() == [2, 120, 1, 100]
    exporter.stop()


def test_a_recording_counts_once_whatever_happens_to_its_file():
    write(end(process(1, first=1), "exec 0"), "rec.zst")
    exporter = Exporter("rec.zst")
    Path("rec.children").mkdir()
    os.rename("rec.zst", "rec.children/sh.1.zst")
    write(process(2, second=20), "rec.zst")
    exporter.wait_for_totals(2, 21, 1, 20)
    shutil.copy("rec.children/sh.1.zst", "rec.children/copy.1.zst")
    os.truncate("rec.zst", 0)
    write(process(3, third=300, fourth=4000), "rec.zst")
    exporter.wait_for_totals(4, 4321, 2, 4300)
    assert exporter.stop().err.count("\n") == 1


def test_the_blocks_of_a_killed_run_do_not_add_to_those_of_the_next():
    write(process(1, killed=1000), "app/a.zst")
    os.utime("app/a.zst", (0, 0))
    exporter = Exporter("app")
    assert exporter.scrape().totals() == [1, 1000, 1, 1000]
    write(process(2, restarted=10), "app/b.zst")
    exporter.wait_for_totals(2, 1010, 1, 10)


def test_no_cumulative_figure_ever_falls_although_stacks_are_merged():
    """Alloy subtracts each sample from the one with the same addresses and labels in the scrape before."""
    recording = process(1)
    write(recording, "rec.zst")
    exporter = Exporter("rec.zst", "--max-samples", 100, "--max-size", "30kB")
    before, calls, size = {}, 0, 0
    for turn in range(1, 9):
        for number in range(turn * 50):
            recording.allocate(recording.kind(turn + number, "main", f"caller_{number}", f"site_{number % 7}"))
            calls, size = calls + 1, size + turn + number
        recording.end_chunk()
        write(recording, "rec.zst")
        exporter.wait_for_totals(calls, size, calls, size)
        profile = exporter.scrape()
        now = profile.by_identity()
        assert len(now) <= 100 and profile.size <= 30_000
        assert all(now[key]["alloc_space"] >= values["alloc_space"] for key, values in before.items()
                   if values["alloc_space"])
        before = now
    assert profile.total("alloc_space", "[small stacks]")


@pytest.mark.unsanitized("measures memory")
def test_memory_stays_flat_as_processes_and_thread_names_come_and_go():
    write(process(1, cache=1), "app/first.zst")
    exporter = Exporter("app")
    resident_kb = []
    for turn in range(1, 9):
        for pid in range(turn * 100, turn * 100 + 100):
            child = process(pid)
            for number in range(20):
                child.allocate(child.kind(1, "main", f"site_{number}", thread=f"worker-{pid}"))
            write(end(child), f"app/{pid}.zst")
        exporter.wait_for_totals(turn * 2000 + 1, turn * 2000 + 1, 1, 1)
        for pid in range(turn * 100, turn * 100 + 100):
            os.unlink(f"app/{pid}.zst")
        resident_kb.append(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{exporter.pid}/status").read_text())[1]))
    assert min(resident_kb[-2:]) < max(resident_kb[2:5]) + 1000 and len(os.listdir(f"/proc/{exporter.pid}/fd")) < 20


def test_a_bad_file_is_named_once_and_the_others_are_served():
    good, damaged = process(1, cache=100), process(2, buffer=20)
    write(good, "app/good.zst")
    write(damaged, "app/damaged.zst")
    Path("app/text.zst").write_text("not a recording\n")
    Path("app/empty.zst").touch()
    os.mkfifo("app/pipe.zst")
    exporter = Exporter("app")
    damaged.chunks.append(b"rubbish that is no zstd frame")
    write(damaged, "app/damaged.zst")
    exporter.wait_for_totals(2, 120, 1, 100)
    exporter.scrape()
    assert sorted(re.findall(r"app/(\w+)\.zst", exporter.stop().err)) == ["damaged", "pipe", "text"]


@pytest.mark.parametrize("path, complaint", [("absent", "No such file"), ("text", "not a heaptrack recording"),
                                             ("/dev/null", "not a regular file")])
def test_unreadable_input_is_refused(path, complaint):
    Path("text").write_text("not a recording\n")
    exporter = h.Process(h.EXPORT, path, "--listen", "0")
    assert exporter.wait() == 1 and complaint in exporter.err


@pytest.mark.parametrize("words", [[], ["--listen", "65536"], ["--listen", "::1:80"], ["--listen", "0", "another"],
                                   ["--listen", "0", "--label", "a=b"]])
def test_wrong_usage_is_refused(words):
    exporter = h.Process(h.EXPORT, leaking(cache=1), *words)
    assert (exporter.wait(), exporter.err.count("\n")) == (2, 1)


def test_a_port_that_is_taken_is_named():
    first = Exporter(leaking(cache=1))
    second = h.Process(h.EXPORT, "rec.zst", "--listen", first.port)
    assert second.wait() == 1 and f"{first.port}: Address already in use" in second.err


def answer_of(connection):
    answer = b""
    with contextlib.suppress(ConnectionError):
        while piece := connection.recv(65536):
            answer += piece
    return answer


def test_bad_requests_are_refused():
    exporter = Exporter(leaking(cache=1))
    start = b"GET /debug/pprof/heap HTTP/1.1\r\nHost: x\r\n"
    statuses = {b"GET /../rec.zst HTTP/1.0\r\n\r\n": b"404",
                b"POST /debug/pprof/heap HTTP/1.0\r\nContent-Length: 1000000000\r\n\r\n": b"405",
                b"GET /debug/pprof/heap?seconds=30 HTTP/1.0\r\n\r\n": b"400",
                b"GET /debug/pprof/heap?gc=1 HTTP/1.0\r\n\r\n": b"200",
                start + b"Content-Length: 1000000000\r\n\r\n": b"400",
                start + b"X: " + b"x" * 20_000: b"431",
                b"GET /" + b"x" * 20_000: b"414",
                b"\x16\x03\x01\xff\r\n\r\n": b"400"}
    for request, status in statuses.items():
        with exporter.connect() as connection:
            connection.sendall(request)
            # A connection that is closed with part of its request unread may lose its answer.
            assert answer_of(connection)[9:12] in ([status] if request.endswith(b"1.0\r\n\r\n") else [status, b""])
    assert exporter.scrape().totals() == [1, 1, 1, 1]
    exporter.stop()


def test_slow_clients_are_cut_off_and_keep_nobody_out():
    exporter = Exporter(leaking(cache=1))
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(exporter.connect()) for _ in range(200)]
        assert exporter.scrape().totals() == [1, 1, 1, 1]
        trickling = stack.enter_context(exporter.connect())
        with pytest.raises(ConnectionError):
            trickling.sendall(b"GET /")
            h.wait_for(lambda: not trickling.send(b"x"), "refusal")
        assert {answer_of(connection) for connection in silent} == {b""}
    exporter.stop()
