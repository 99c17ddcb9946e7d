"""The tarball of scripts/make-tarball, used by an ordinary user where there is nothing else but glibc 2.28."""
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest

import bare_root
import harness as h
from allocators import OWN
from pyroscope import Pyroscope


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    tarball = max(h.BUILD.glob("heaptrack-c-*.tar.gz"), key=os.path.getmtime)
    subprocess.run(["tar", "-xf", tarball, "-C", folder], check=True)
    return next(folder.iterdir())


@pytest.fixture(autouse=True)
def root(scratch_folder, unpacked):
    bare_root.make()
    shutil.copytree(unpacked, bare_root.ROOT / "tools", symlinks=True, copy_function=os.link)


def inside(*command, **options):
    return h.Process(*bare_root.entering(), "--setuid=65534", "--setgid=65534", *command, **options)


def tool(name, *words, **options):
    return inside(f"/tools/bin/{name}", *words, **options)


def answer(*words):
    return json.loads(tool(*words, "--json").succeeds().out)


def sites():
    return {site["function"]: site for site in answer("heaptrack-print", "rec.zst")["sites"]}


@pytest.mark.parametrize("flags", [(), ("--unwind=libunwind", "--transport=fifo")])
def test_launch(flags):
    tool("heaptrack", *flags, "-o", "rec", bare_root.build("steady.c", "-gz"), 5).succeeds()
    assert (sites()["steady_temp"]["allocations"], sites()["steady_leak"]["leaked_bytes"]) == (5000, 5000)
    assert "steady.c:" in tool("heaptrack-print", "rec.zst").succeeds().out and h.report()["warnings"] == []


def test_attach():
    target = inside(bare_root.build("steady.c"), 10000).ready()
    h.run(*bare_root.entering(), "/tools/bin/heaptrack", "-o", "rec", "--duration", "500ms", "-p", target.pid)
    h.run("chmod", "a+r", "rec.zst")
    assert sites()["steady_leak"]["leaked_bytes"] > 0 and target.popen.poll() is None


def test_leak_search_and_graph():
    tool("heaptrack", "--graph", "heap.graph", "-o", "rec", bare_root.build("lost.c")).succeeds()
    assert answer("heaptrack-graph", "leaks", "heap.graph")["lost_bytes"] == 126000


def test_built_in_allocator():
    tool("heaptrack", "-o", "rec", bare_root.build("peak.c", *OWN)).succeeds()
    assert h.report()["totals"]["peak_bytes"] == 9000000 and h.report()["warnings"] == []


def test_naming_later_and_replay():
    tool("heaptrack", "--raw", "--replayable", "-o", "raw", bare_root.build("steady.c"), 5).succeeds()
    tool("heaptrack", "--interpret", next(Path().glob("raw*.zst")), "-o", "rec").succeeds()
    assert sites()["steady_temp"]["allocations"] == 5000
    assert answer("heaptrack-replay", "rec.zst", "-a", "glibc", "-r", 1)["results"][0]["allocations"] >= 5005


def test_push_trusts_the_systems_certificates():
    h.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
          "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "ca.pem")
    Path("both.pem").write_text(Path("key.pem").read_text() + Path("ca.pem").read_text())
    (bare_root.ROOT / "etc/pki/tls/certs").mkdir(parents=True)
    shutil.copy("ca.pem", bare_root.ROOT / "etc/pki/tls/certs/ca-bundle.crt")
    with Pyroscope(certificate="both.pem") as server:
        tool("heaptrack", "--push", server.url, "-o", "rec", bare_root.build("steady.c"), 5).succeeds()
    assert server.total("alloc_objects", "steady_temp") == 5000


def test_watch_knows_the_terminal():
    tool("heaptrack", "-o", "rec", bare_root.build("peak.c")).succeeds()
    master, slave = os.openpty()
    tool("heaptrack-print", "--watch", "rec.zst", stdin=slave, stdout=slave, env={"TERM": "linux"})
    hides_cursor, shown = b"\x1b[?25l", b""
    while hides_cursor not in shown:
        assert select.select([master], [], [], 20)[0], shown
        shown += os.read(master, 65536)


def test_it_has_every_preload_library_and_the_licences(unpacked):
    built = {path.relative_to(h.BUILD) for path in h.PRIVATE.rglob("libheaptrack_preload*")}
    assert built and {path for path in built if not (unpacked / path).exists()} == set()
    licences = unpacked / "share/doc/heaptrack-c/libraries"
    texts = "LGPL-2.1", "LGPL-3", "libdwarf1/copyright", "libiberty-dev/copyright", "libmicrohttpd/COPYING"
    assert [name for name in texts if not (licences / name).exists()] == []
