"""heaptrack-graph snapshot --ruby gets a dump from a running Ruby, which then goes on as before."""
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = [h.needs_root, h.needs("ruby")]

PRELUDE = "class Held; end; KEEP = Array.new(777) { Held.new }; $stdout.sync = true; "
# Each waits for a line on standard input.
WAITS = {
    "read": "$stdin.gets",
    "select": "IO.select([$stdin]) or abort",
    "sleep": "main = Thread.current; Thread.new { $stdin.gets; $told = true; main.wakeup }; sleep; $told or abort",
    "queue": "queue = Queue.new; Thread.new { queue << $stdin.gets }; queue.pop",
    "child": "system('read line;') or abort",
    "busy": "reader = Thread.new { $stdin.gets }; 'a' * 100 while reader.alive?",
}


def start(code, under=()):
    return h.Process(*under, "ruby", "-w", "-e", f"{PRELUDE} puts 'READY'; {code}; puts 'OK'",
                     stdin=subprocess.PIPE, env={"HOME": "/"}).ready()


def finish(target):
    assert target.out == "READY\n"
    target.popen.communicate(b"\n", timeout=30)
    assert (target.popen.returncode, target.out, target.err) == (0, "READY\nOK\n", "")


def count_held(pid, *flags):
    h.run(h.GRAPH, "snapshot", "--ruby", pid, "-o", "dump.json", *flags)
    types = h.run_json(h.GRAPH, "stats", "--json", "dump.json")["types"]
    return sum(row["count"] for row in types if row["name"] == "Held")


@pytest.mark.parametrize("wait", WAITS)
def test_dump_from_ruby(wait):
    target = start(WAITS[wait])
    assert count_held(target.pid) == 777
    assert "memfd" not in h.run("ls", "-l", f"/proc/{target.pid}/fd")
    finish(target)


@pytest.mark.parametrize("wait", ["sleep", "sleep 1000", "Thread.new { sleep }.join"])
def test_dump_from_ruby_that_only_sleeps(wait):
    target = start(f"trap('USR1') {{ puts 'OK'; exit }}; {wait}; abort")
    a.wait_until_asleep(target.pid)
    assert count_held(target.pid) == 777
    os.kill(target.pid, signal.SIGUSR1)
    a.finish(target)


def test_dump_is_private_even_if_the_file_was_not():
    Path("dump.json").touch(0o644)
    target = start(WAITS["read"])
    assert count_held(target.pid) == 777
    assert stat.S_IMODE(os.stat("dump.json").st_mode) == 0o600
    finish(target)


def test_allocations_are_traced_from_then_on():
    target = start("$stdin.gets; KEEP << Held.new; File.write('made', ''); $stdin.gets")
    assert count_held(target.pid, "--trace-allocations") == 777
    target.popen.stdin.write(b"\n")
    target.popen.stdin.flush()
    h.wait_for(Path("made").exists, "new object")
    assert count_held(target.pid) == 778
    assert b'"file":"-e", "line":1' in Path("dump.json").read_bytes()
    finish(target)


@h.needs("unshare", "setpriv")
def test_another_users_ruby_in_a_container():
    outer = start(WAITS["read"], under=("unshare", "--mount", "--pid", "--net", "--fork", "setpriv", "--reuid=65534",
                                        "--regid=65534", "--clear-groups"))
    assert count_held(a.children(outer.pid)[0]) == 777
    finish(outer)


def test_other_program_is_refused():
    target = a.start("busy", "idle")
    assert "is not Ruby" in a.refusal(h.Process(h.GRAPH, "snapshot", "--ruby", target.pid, "-o", "dump.json"))
    assert not list(Path().glob("dump.json*"))
    a.finish(target)
