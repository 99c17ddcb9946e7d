"""Each way of installing gives commands that work from there, also for an ordinary user."""
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness as h
from pyroscope import Pyroscope

AS_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") if os.geteuid() == 0 else ()
needs_dpkg = h.needs("dpkg-deb", "dpkg-shlibdeps", "file")


@pytest.fixture
def public(monkeypatch):
    """pytest's folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="heaptrack-install-") as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        yield Path(folder)
        h.end_started_processes()


def package(generator, pattern):
    h.run("cpack", "--config", h.BUILD / "CPackConfig.cmake", "-G", generator, "-B", Path("packages").resolve(),
          umask=0o077)
    return next(Path("packages").glob(pattern))


def use_every_command(prefix):
    def command(name, *words):
        return h.Process(*AS_USER, prefix / "bin" / name, *words)

    def answer(*words):
        return json.loads(command(*words, "--json").succeeds().out)

    command("heaptrack", "--replayable", "-o", "rec", h.build("steady.c"), 5).succeeds()
    sites = {site["function"]: site for site in answer("heaptrack-print", "rec.zst")["sites"]}
    assert (sites["steady_temp"]["allocations"], sites["steady_leak"]["leaked_bytes"]) == (5000, 5000)
    assert "steady_leak" in command("heaptrack_print", "rec.zst", "--html", "-").succeeds().out
    with Pyroscope() as server:
        command("heaptrack", "--push", server.url, "-o", "pushed", "./steady", 5).succeeds()
    assert server.total("alloc_objects", "steady_temp") == 5000
    command("heaptrack", "--interpret", "rec.zst", "-o", "named").succeeds()
    assert answer("heaptrack-replay", "rec.zst", "-a", "glibc", "-r", 1)["results"][0]["allocations"] >= 5005
    command("heaptrack", "--graph", "heap.graph", "-o", "lost", h.build("lost.c")).succeeds()
    assert answer("heaptrack-graph", "leaks", "heap.graph")["lost_bytes"] == 126000
    command("heaptrack", "-o", "script", "env", f"PYTHONPATH={prefix}/share/heaptrack-c", h.PYTHON, "-B", "-c",
            "import heaptrack, importlib.metadata as m; assert heaptrack.recording()\n"
            "m.distribution('heaptrack').entry_points['pytest_heaptrack'].load()").succeeds()

    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and scope.read_text() != "0\n":
        return
    target = h.Process(*AS_USER, "./steady", 10000).ready()
    command("heaptrack", "-o", "attached", "--duration", "500ms", "-p", target.pid).succeeds()
    assert "steady_leak" in command("heaptrack-print", "attached.zst").succeeds().out
    assert str(prefix) in Path(f"/proc/{target.pid}/maps").read_text()


def test_cmake_install(public):
    h.run("cmake", "--install", h.BUILD, "--prefix", public / "prefix", umask=0o022)
    use_every_command(public / "prefix")


def test_the_files_can_be_moved(public):
    h.run("tar", "-xf", package("TGZ", "*.tar.gz"))
    use_every_command(Path(shutil.move(next(public.glob("heaptrack-c-*")), public / "moved here")))


@needs_dpkg
def test_the_deb(public):
    deb = package("DEB", "*.deb")
    depends = h.run("dpkg-deb", "-f", deb, "Depends")
    assert [name for name in ("libc6", "libcurl", "libdw", "libelf", "libmicrohttpd", "libunwind", "libzstd")
            if name not in depends] == []
    h.run("dpkg-deb", "-x", deb, "root")
    root = public / "root"
    links = {str(path.relative_to(root)): os.readlink(path) for path in root.glob("usr/**/*") if path.is_symlink()}
    assert [link for link, target in links.items() if not (root / target.lstrip("/")).exists()] == []
    names = {"heaptrack-c", "heaptrack-print", "heaptrack-graph", "heaptrack-replay", "heaptrack-export"}
    for folder in ("bin", "share/man/man1", "share/bash-completion/completions"):
        assert {path.stem for path in (root / "usr" / folder).iterdir()} == names
    assert not {"heaptrack", "libheaptrack", "heaptrack_api.h"} & {path.name for path in root.glob("usr/**/*")}
    use_every_command(root / "opt/heaptrack-c")
