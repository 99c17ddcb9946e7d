"""Files from each processor open on all of them. samples/make-for-processor has made them from programs/lost.c."""
import json
import shutil
from pathlib import Path

import pytest

import harness as h
from graphs import ask, counts

pytestmark = h.needs("zstd")


@pytest.fixture(params=["x86_64", "aarch64"])
def samples(request):
    return h.HERE / "samples" / request.param


def test_a_raw_recording_gets_its_names(samples):
    folder = Path("root/dev/shm/sample")
    folder.mkdir(parents=True)
    shutil.copy(samples / "lost", folder)
    shutil.copy(samples / "raw.zst", "rec.zst")
    h.run(h.HEAPTRACK, "--sysroot", "root", "--interpret", "rec.zst")
    h.expect(lose_plain=(100, 100_000), hold_chain=(2, 70_064))
    assert h.under("lose_list", h.stacks("lost")) == 20_000
    assert "lost.c:20" in h.run(h.PRINT, "rec.zst")


def test_a_recording_replays(samples):
    found = json.loads(h.run(h.REPLAY, "--json", "-a", "glibc", "-r", 1, samples / "raw.zst"))
    assert found["complete"] and found["allocations"] == h.report(file=samples / "raw.zst")["totals"]["allocations"]


@pytest.mark.parametrize("name", ["heap.graph", "core"])
def test_the_lost_blocks_and_the_roots_are_found(samples, name):
    shutil.copy(samples / "heap.graph", ".")
    h.run("zstd", "-d", samples / "core.zst", "-o", "core")
    assert counts(ask("leaks", name)) == {"block-1000": 100, "block-2008": 10, "block-3000": 2}
    for block, root in ("block-80008", "storage of thread"), ("block-90008", "stack of thread"):
        assert ask("why", name, block)["paths"][0]["steps"][0]["name"].startswith(root)
