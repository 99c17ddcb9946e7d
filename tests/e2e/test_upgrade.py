"""Attaching to a process that holds the library of another build of heaptrack."""
import os
import re
import shutil
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = h.needs_root
LIBRARY = Path("installed") / h.PRIVATE.relative_to(h.BUILD) / "libheaptrack_preload.so"
INSTALLED = Path("installed/bin/heaptrack")


def install(build_number):
    """Replaces the library as a package manager does, with one that has another build id."""
    if not INSTALLED.exists():
        shutil.copytree(h.PRIVATE, LIBRARY.parent)
        INSTALLED.parent.mkdir()
        shutil.copy(h.HEAPTRACK, INSTALLED)
    contents = (h.PRIVATE / LIBRARY.name).read_bytes()
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", h.run("readelf", "-n", h.PRIVATE / LIBRARY.name))[1])
    LIBRARY.unlink()
    LIBRARY.write_bytes(contents.replace(build_id, bytes([build_number]) * len(build_id)))


def attach(pid, name):
    client = h.Process(INSTALLED, "-o", name, "-p", pid)
    h.wait_for(lambda: "attached" in client.err or client.popen.poll() is not None, "attach")
    return client


def loaded_libraries(pid):
    return len(re.findall(r" r-xp .*libheaptrack_preload", a.maps(pid)))


@pytest.mark.parametrize("program, mode", [("busy", "threads"), ("confined", "jail")])
def test_each_build_is_loaded_once(program, mode):
    target = a.start(program, mode)
    for build_number, count in ((1, 1), (2, 2), (2, 2), (3, 3), (1, 3)):
        install(build_number)
        h.detach(attach(target.pid, "earlier"))
        assert loaded_libraries(target.pid) == count
    install(2)
    client = attach(target.pid, "rec")
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_the_build_that_has_hooked_a_built_in_allocator_is_used_again():
    target = a.start("busy", "idle", flags=("-l:libjemalloc.a", "-lm"))
    install(1)
    h.detach(attach(target.pid, "earlier"))
    install(2)
    client = attach(target.pid, "rec")
    assert loaded_libraries(target.pid) == 1
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_an_older_build_that_is_recording_is_left_alone():
    target = a.start("busy", "idle")
    install(1)
    client = attach(target.pid, "rec")
    install(2)
    assert "already being recorded" in a.refusal(attach(target.pid, "refused"))
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_a_process_that_an_older_build_launched():
    """Its library comes first when the loader binds a module that is loaded later."""
    plugin = h.build_plugin("a")
    script = f"import ctypes, sys; print('READY', flush=True); sys.stdin.read(); ctypes.CDLL('{plugin}').plugin_run()"
    install(1)
    reader, writer = os.pipe()
    launcher = h.Process(INSTALLED, "--duration=1ms", "-o", "earlier", h.PYTHON, "-c", script, stdin=reader).ready()
    h.wait_for(lambda: Path("earlier.zst").stat().st_size and h.report(file="earlier.zst")["complete"], "detach")
    install(2)
    pid, = (child for child in a.children(launcher.pid) if a.status(child, "Name") == "python3")
    client = attach(pid, "rec")
    os.close(writer)
    os.close(reader)
    launcher.succeeds()
    client.succeeds()
    h.expect(plugin_a=(1, 4001))
