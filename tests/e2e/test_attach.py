"""heaptrack -p records the right things, and the program never notices."""
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = h.needs_root

BLOCKING_CALLS = ["read", "nanosleep", "poll", "futex", "epoll_wait", "epoll_pwait", "ppoll", "sigsuspend",
                  "sigtimedwait", "semop", "timed_recv"]
BUSY_MODES = ["threads", "calloc", "memset", "dlopen", "dlopen_threads", "fork", "tiny_stack", "main_exits", "signals",
              "large_writes"]
# Programs that keep values in every register.
REGISTER_USERS = [("registers_aarch64", "neon")] if h.IS_AARCH64 else [("registers",)]
if "sve" in Path("/proc/cpuinfo").read_text().split():
    REGISTER_USERS.append(("registers_aarch64", "sve"))


def cycle(pid):
    h.detach(h.attach(pid))


def record_to_the_end(target, pid=None):
    client = h.attach(pid or target.pid)
    a.finish(target)
    client.succeeds(30)
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("call", BLOCKING_CALLS)
def test_blocked_call_stays_blocked(call):
    target = a.start("waits", call)
    a.wait_until_asleep(target.pid)
    cycle(target.pid)
    client = h.attach(target.pid)
    a.wait_until_asleep(target.pid)
    os.kill(target.pid, signal.SIGUSR1)
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("mode", ["first", "thread", "above_guard"])
def test_stack_that_mprotect_has_split(mode):
    target = a.start("split_stack", mode)
    record_to_the_end(target)


def test_process_whose_threads_keep_ending_is_not_called_ended():
    target = a.start("endings", "relay")
    for _ in range(3):
        client = h.Process(h.HEAPTRACK, "-o", "rec", "--duration", "0.01", "-p", target.pid)
        assert client.wait(30) == 0 or "came to no safe point" in client.err or "come and go" in client.err
    a.finish(target)


def test_names_are_found_although_the_oldest_thread_is_always_about_to_end():
    target = a.start("endings", "in_turn")
    recorded = 0
    for _ in range(10):
        client = h.Process(h.HEAPTRACK, *h.MECHANISMS, "-o", "rec", "--duration", "0.05", "-p", target.pid)
        # On a busy machine, some thread may be in the midst of starting another at every look.
        if client.wait(60) != 0:
            assert "came to no safe point" in client.err
            continue
        recorded += 1
        assert "[program]" not in h.text_of()
    assert recorded > 0
    a.finish(target)


def test_sleep_ends_although_it_is_interrupted_again_and_again():
    target = a.start("waits", "short_sleep")
    deadline = time.monotonic() + 20
    while target.popen.poll() is None:
        assert time.monotonic() < deadline
        h.Process(h.HEAPTRACK, *h.MECHANISMS, "--duration", "50ms", "-o", "rec", "-p", target.pid).wait()
    a.finish(target)


@pytest.mark.parametrize("mode", BUSY_MODES)
def test_busy_program(mode):
    target = a.start("busy", mode)
    for _ in range(2):
        cycle(target.pid)
    record_to_the_end(target)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_busy_program_with_another_allocator(allocator):
    target = a.start("busy", "threads", flags=(f"-l{allocator}",))
    cycle(target.pid)
    record_to_the_end(target)
    assert h.under("hammer", h.stacks("leaked")) == 0


@pytest.mark.parametrize("command", REGISTER_USERS, ids=" ".join)
def test_registers_and_errno_survive(command):
    target = a.start(*command)
    for _ in range(3):
        cycle(target.pid)
    record_to_the_end(target)


if h.IS_AARCH64:
    @pytest.mark.parametrize("mode", ["threads", "signals"])
    def test_busy_program_that_signs_return_addresses(mode):
        target = a.start("busy", mode, flags=("-mbranch-protection=pac-ret+leaf+bti",))
        cycle(target.pid)
        record_to_the_end(target)


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-fno-plt -Wl,-z,now,-z,relro", "-no-pie -fno-pie", "-ljemalloc"])
def test_every_reference_is_redirected_and_children_are_followed(flags):
    target = a.start("calls", flags=(*flags.split(), "-Wl,--enable-new-dtags,-rpath,."))
    record_to_the_end(target)
    h.expect(direct=(100, 700400), temporary=(100, 0), inside_libc=(100, 600), static_table=(100, 700500),
             plugin_run=(100, 4100), older_block=(1, 900), in_child=(0, 0))
    h.expect(h.recordings(), in_child=(1, 7008), after_exec=(1, 7009))
    assert "\nA\n" in h.text_of()


def test_large_variables_are_searched_without_a_stop_for_each_page():
    target = a.start("large_data")
    client = h.attach(target.pid)
    stops = int(a.status(target.pid, "voluntary_ctxt_switches"))
    a.finish(target)
    client.succeeds(30)
    h.expect_cost("mapped", map_through=3 << 20)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14) and a.status("self", "Seccomp") == "0":
        assert stops < 4000  # Two for each page would be 16,384.


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_detaches(number):
    target = a.start("busy", "idle")
    client = h.attach(target.pid)
    os.kill(client.pid, number)
    client.succeeds(20)
    assert h.report()["complete"]
    a.finish(target)


def test_duration_detaches():
    target = a.start("busy", "threads")
    h.run(h.HEAPTRACK, *h.MECHANISMS, "--duration", "100ms", "-o", "rec", "-p", target.pid, seconds=30)
    assert h.report()["complete"] and h.under("hammer", h.stacks("allocations")) > 0
    a.finish(target)


def holds_shared_buffers(pid):
    return " rw-s " in a.maps(pid)


@pytest.mark.default_mechanisms("with the FIFO, it notices when its batch is full")
def test_a_program_that_seldom_allocates_notices_the_detach_at_once():
    """While a slow call has a hook's frame under it, the thread cannot be caught for the next attach."""
    target = h.Process(h.build("leak_on_request.c"), stdin=subprocess.PIPE, bufsize=0)
    h.wait_until_reading_input(target.pid)
    client = h.attach(target.pid)
    target.popen.stdin.write(b"a")
    h.wait_for_recording(lambda: h.report()["totals"]["allocations"] == 1, "allocation")
    h.detach(client)
    target.popen.stdin.write(b"aaaa")
    h.wait_for(lambda: not holds_shared_buffers(target.pid), "release of the buffers")


@pytest.mark.parametrize("ending", ["detach", "client killed", "collector killed"])
def test_hooks_go_idle_and_give_back_their_buffers(ending):
    target = a.start("busy", "threads")
    descriptors = a.descriptors(target.pid)
    client = h.attach(target.pid)
    assert holds_shared_buffers(target.pid) or a.descriptors(target.pid) != descriptors
    if ending == "detach":
        h.detach(client)
    else:
        os.kill(client.pid if ending == "client killed" else a.children(client.pid)[0], signal.SIGKILL)
        assert client.wait(20) != 0
    h.wait_for(lambda: not holds_shared_buffers(target.pid), "release of the buffers")
    h.wait_for(lambda: a.descriptors(target.pid) == descriptors, "closing of the descriptors")
    client = h.attach(target.pid, name="again")
    assert len(re.findall(r"r-xp.*libheaptrack", a.maps(target.pid))) == 1
    a.finish(target)
    client.succeeds()
    h.expect(["again.zst"], at_stop=(1, 7002))


def kill_the_tracer(pid):
    """Kills whichever process of a new heaptrack holds the thread. Returns whether one was caught at it."""
    client = h.Process(h.HEAPTRACK, *h.MECHANISMS, "--duration", "1ms", "-o", "killed", "-p", pid)
    tracer = 0
    while not tracer and client.popen.poll() is None:
        tracer = int(a.status(pid, "TracerPid"))
    try:
        if tracer:
            os.kill(tracer, signal.SIGKILL)
    except ProcessLookupError:
        tracer = 0
    client.wait(30)
    return bool(tracer)


@pytest.mark.parametrize("command", [*REGISTER_USERS, ("busy", "calloc"), ("busy", "tiny_stack")], ids=" ".join)
def test_program_survives_the_death_of_its_tracer(command):
    target = a.start(*command)
    h.wait_for(lambda: kill_the_tracer(target.pid), "tracer to kill", 60)
    for _ in range(4):
        kill_the_tracer(target.pid)
    command = [h.HEAPTRACK, *h.MECHANISMS, "--duration", "1ms", "-o", "rec", "-p", target.pid]
    h.wait_for(lambda: h.Process(*command).wait() == 0, "attach")
    record_to_the_end(target)


@pytest.mark.default_mechanisms("the FIFO needs a /tmp, and an idle program keeps it open")
@pytest.mark.parametrize("mode", ["jail", "undumpable", "denying_filter"])
def test_confined_program(mode):
    target = a.start("confined", mode)
    descriptors = a.descriptors(target.pid)
    cycle(target.pid)
    assert a.descriptors(target.pid) == descriptors
    record_to_the_end(target)


@pytest.mark.default_mechanisms("the container has neither a /tmp nor libunwind")
@h.needs("unshare", "setpriv", "pivot_root")
def test_unprivileged_program_in_a_container():
    """Its root holds only itself and glibc, at paths that do not exist outside."""
    root = Path("root")
    for path in (h.LOADER, f"/lib/{os.uname().machine}-linux-gnu/libc.so.6"):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(a.program("confined"), root / "only-inside")
    script = "mount --bind root root && cd root && pivot_root . . && exec /only-inside jail"
    outer = h.Process("unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "sh", "-c", script).ready()
    pid, = a.children(outer.pid)
    cycle(pid)
    client = h.attach(pid)
    (root / "stop").touch()
    a.finish(outer)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


@h.needs("redis-server", "redis-benchmark", "redis-cli")
def test_redis_under_load():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    address = ("-h", "127.0.0.1", "-p", port)
    server = h.Process("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    h.wait_for(lambda: "Ready to accept" in server.out, "redis")
    load = h.Process("redis-benchmark", *address, "-q", "-l", "-c", 8, "-r", 1000, "-t", "set,get")
    h.wait_for(lambda: int(h.run("redis-cli", *address, "dbsize")) > 0, "load")
    for _ in range(3):
        cycle(server.pid)
    client = h.attach(server.pid)
    assert h.run("redis-cli", *address, "setrange", "large", 30_000_000, "x") == "30000001\n"
    h.detach(client)
    assert load.popen.poll() is None and h.run("redis-cli", *address, "ping") == "PONG\n"
    assert 30_000_000 < h.under("setrangeCommand", h.stacks("leaked")) < 30_001_000


def test_status_line_on_a_terminal():
    target = a.start("busy", "threads")
    ours, theirs = pty.openpty()
    client = h.Process(h.HEAPTRACK, *h.MECHANISMS, "-o", "rec", "-p", target.pid, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    while len(re.findall(rb"\r[^\r\n]*live [\d.]+ .?B[^\r\n]*peak [\d.]+ .?B[^\r\n]* calls/s", shown)) < 2:
        shown += os.read(ours, 4096)
    assert shown.count(b"\n") == 1
    h.detach(client)
    os.close(ours)
    a.finish(target)


def test_short_soak():
    assert "20 cycles with no hang" in h.run(h.ROOT / "tests/bench/attach.py", "--soak", 20)
