"""Scans of heaps other than this system's: newer versions of glibc, unknown layouts and built-in allocators."""
import subprocess
from pathlib import Path

import pytest

import harness as h
from graphs import ask, counts
from test_find_leaks import LOST, lost, search
from test_graph_native import expect_lost_case, refusal, snapshot

pytestmark = h.needs_root

FETCHED = sorted(libc.parent for libc in (h.ROOT / "build" / "glibc").glob("*/libc.so.6"))


@pytest.fixture(params=FETCHED or [None], ids=lambda folder: folder and folder.name)
def glibc(request):
    if not request.param:
        pytest.skip("needs scripts/fetch-glibc")
    return request.param


def build(source, glibc=None):
    if not glibc:
        return h.build(source, "-w")
    loader = next(glibc.glob("ld-linux*"))
    return h.build(source, "-w", f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath,{glibc}")


def start(*command, **options):
    return h.Process(*command, stdin=subprocess.PIPE, **options).ready()


def test_leak_search(glibc):
    program = build("leak_cases.c", glibc)
    for case, expected in LOST.items():
        messages = search(program, case).err
        assert (case, lost()) == (case, expected)
        assert ("more may be lost" in messages) == case.startswith("inner_"), messages


def test_snapshot(glibc):
    file = snapshot(h.Process(build("lost.c", glibc), "stop").ready())
    if not any("knows the heap only up to" in warning for warning in ask("stats", file)["warnings"]):
        expect_lost_case(file)
    stats = ask("stats", snapshot(start(build("heap_shapes.c", glibc), "arenas")))
    assert (counts(stats)["block-56"], counts(stats)["block-100008"], stats["heap"]["arenas"]) == (40, 800, 4)


def test_large_blocks_in_the_tcache_are_free(glibc):
    target = start(build("heap_versions.c", glibc), "large_caches",
                   env={"GLIBC_TUNABLES": "glibc.malloc.tcache_max=65536"})
    file = snapshot(target)
    assert counts(ask("stats", file)) == counts(ask("leaks", file)) == {"block-1000": 1}


def test_heap_of_mmapped_blocks_only(glibc):
    program = build("heap_versions.c", glibc)
    file = snapshot(start(program, "only_mmapped"))
    assert (ask("stats", file)["heap"]["mmapped_blocks"], ask("leaks", file)["lost_blocks"]) == (13, 1)
    addresses = [int(block["address"], 16) for block in ask("list", file)["objects"]]
    assert sum(address % 32 == 0 for address in addresses) == 11
    search(program, "only_mmapped")
    assert lost() == 3000000


def test_attach_and_search(glibc):
    target = h.Process(build("lost.c", glibc), "stop").ready()
    client = h.attach(target.pid, flags=["--find-leaks"])
    h.detach(client)
    assert lost() == 0 and "unknown" not in client.err


def test_entries_are_hooked_after_an_attach(glibc):
    target = h.Process(build("attach_entries.c", glibc), "stored").ready()
    client = h.attach(target.pid)
    Path("stop").touch()
    assert "same pointers" in target.succeeds().out and "pointers to malloc" not in client.succeeds().err
    h.expect(through_pointers=(200, 100000))


def test_unknown_layout_is_refused():
    program = build("heap_versions.c")
    assert "does not know" in refusal("snapshot", start(program, "unknown_arena").pid)
    client = h.record(program, "unknown_arena", flags=["--find-leaks"])
    client.wait()
    assert "does not know" in client.err and "no block is lost" not in client.err + h.run(h.PRINT, "rec.zst")


def test_newer_version_gets_a_warning():
    libc = Path(h.run("cc", "-print-file-name=libc.so.6").strip()).read_bytes()
    Path("libc.so.6").write_bytes(libc.replace(b"\0gnu_dev_makedev\0", b"\0GLIBC_2.99\0____\0", 1))
    target = start(build("heap_versions.c"), "large_caches", env={"LD_LIBRARY_PATH": "."})
    assert "glibc 2.99" in ask("leaks", snapshot(target))["warnings"][0]


def test_built_in_allocator_is_never_an_all_clear():
    target = h.Process(h.build("lost.c", "-l:libjemalloc_pic.a", "-lm"), "stop").ready()
    assert "allocator built in" in refusal("snapshot", target.pid)
    assert "outside glibc's heap" in ask("leaks", snapshot(start(build("heap_versions.c"), "own_pool")))["warnings"][0]


def test_pointer_in_the_middle_of_a_huge_reservation():
    program = build("heap_versions.c")
    assert counts(ask("leaks", snapshot(start(program, "reservation")))) == {"block-1000": 1}
    search(program, "reservation")
    assert lost() == 1000
