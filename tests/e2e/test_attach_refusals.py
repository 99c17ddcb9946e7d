"""Each refusal of heaptrack -p names cause and remedy, and leaves the process and the folder as they were."""
import os
import shutil
import signal
from pathlib import Path

import pytest

import allocators
import attaching as a
import harness as h

pytestmark = h.needs_root

AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def expect_refusal(pid, cause, remedy, under=(), heaptrack=h.HEAPTRACK):
    message = a.refusal(h.Process(*under, heaptrack, "-o", "refused", "-p", pid))
    assert cause in message and remedy in message
    assert not Path("refused.zst").exists()


def expect_untouched(target, *words, **options):
    before = a.maps(target.pid), a.descriptors(target.pid)
    expect_refusal(target.pid, *words, **options)
    assert (a.maps(target.pid), a.descriptors(target.pid)) == before
    a.finish(target)


def test_no_such_process():
    expect_refusal(Path("/proc/sys/kernel/pid_max").read_text().strip(), "there is no process", "ps")


def test_zombie():
    target = h.Process("true")
    h.wait_for(lambda: a.status(target.pid, "State").startswith("Z"), "zombie")
    expect_refusal(target.pid, "zombie", "running process")


def test_stopped():
    target = a.start("busy", "idle")
    h.stop(target.pid)
    expect_refusal(target.pid, "is stopped", f"kill -CONT {target.pid}")
    assert a.status(target.pid, "State").startswith("T")
    os.kill(target.pid, signal.SIGCONT)
    a.finish(target)


@h.needs("strace")
def test_already_traced():
    tracer = a.start("busy", "idle", under=("strace", "-o", os.devnull))
    expect_refusal(a.children(tracer.pid)[0], f"traced by process {tracer.pid} (strace)", "detach")
    a.finish(tracer)


def test_static():
    expect_untouched(a.start("confined", "undumpable", flags=("-static",)), "statically linked", "dynamically")


def test_32_bit():
    try:
        target = h.Process(a.program("bare"))
    except OSError:
        pytest.skip("the kernel runs no 32-bit programs")
    expect_refusal(target.pid, "32-bit", "64-bit build")


def test_glibc_too_old():
    """No old glibc is at hand, so heaptrack's library is made to ask for one from the future."""
    for folder in ("bin", "libexec"):
        shutil.copytree(h.BUILD / folder, folder, symlinks=True)
    library, = Path("libexec").glob("*/libheaptrack_preload.so")
    library.write_bytes(library.read_bytes().replace(b"GLIBC_2.2.5\0", b"GLIBC_9.9.9\0"))
    expect_untouched(a.start("busy", "idle"), "needs GLIBC_9.9.9", "build heaptrack on", heaptrack="bin/heaptrack")


def test_built_in_malloc_without_its_free():
    Path("own.c").write_text("void *__libc_malloc(unsigned long); void *malloc(unsigned long n) "
                             "{ return __libc_malloc(n); }")
    target = h.Process(h.build("attach_busy.c", "own.c"), "idle").ready()
    expect_untouched(target, "has malloc built in, but no function that frees", "--hook")


@h.needs("setpriv")
def test_another_users_process():
    with open(h.HEAPTRACK, "rb") as command:
        shutil.copytree(h.BUILD / "libexec", "libexec")
        Path("bin").mkdir()
        Path("bin/heaptrack").write_bytes(command.read())
    os.chmod("bin/heaptrack", 0o755)
    expect_untouched(a.start("busy", "idle"), "another user", "as root", under=AS_NOBODY, heaptrack="bin/heaptrack")


@h.needs("setpriv")
def test_root_without_the_capability():
    expect_untouched(a.start("confined", "jail"), "lacks CAP_SYS_PTRACE", "--cap-add=SYS_PTRACE",
                     under=("setpriv", "--bounding-set=-sys_ptrace"))


def test_seccomp_filter_that_kills():
    target = a.start("confined", "killing_filter")
    expect_refusal(target.pid, "might kill it for getrandom", "--ignore-seccomp")
    assert "libheaptrack" not in a.maps(target.pid)
    client = h.attach(target.pid, flags=["--ignore-seccomp"])
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("mode, cause, remedy", [("jail_without_memfd", "forbids memfd_create", "sandbox"),
                                                 ("jail_with_small_files", "size of files", "prlimit"),
                                                 ("no_descriptors", "Too many open files", "limits")])
def test_no_way_to_load_the_library(mode, cause, remedy):
    target = a.start("confined", mode)
    expect_refusal(target.pid, cause, remedy)
    a.finish(target)


def test_second_attach_leaves_the_first_alone():
    target = a.start("busy", "threads")
    first = h.attach(target.pid)
    expect_refusal(target.pid, "already being recorded", "end the other heaptrack")
    assert "already" in a.refusal(h.Process(h.HEAPTRACK, "-o", "rec", "-p", target.pid))
    a.finish(target)
    first.succeeds()
    h.expect(at_stop=(1, 7002))


def test_no_safe_point():
    reasons = {"dl_iterate_phdr": "dynamic loader", "constructor": "dynamic loader", "fork": "forking",
               "beside_constructor": "dynamic loader", "beside_dl_iterate_phdr": "dynamic loader",
               "allocator": "inside the allocator", "handler": "inside the allocator", "recvmmsg": "cut short",
               "coroutine": "a timer may have switched", "beside_allocator": "keeps the allocator's lock"}
    targets = {mode: a.start("stuck", mode) for mode in reasons}
    reasons["handler_above_own_code"] = "built-in allocator"
    targets["handler_above_own_code"] = a.start("stuck", "handler_above_own_code", flags=allocators.JEMALLOC)
    for target in targets.values():
        a.wait_until_asleep(target.pid)
    clients = {mode: h.Process(h.HEAPTRACK, "-o", mode, "-p", target.pid) for mode, target in targets.items()}
    for mode, client in clients.items():
        message = a.refusal(client)
        assert "no safe point" in message and reasons[mode] in message
        assert "libheaptrack" not in a.maps(targets[mode].pid)
    a.finish(*targets.values())
