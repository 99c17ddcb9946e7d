"""Programs that use musl get a build of the library of their own. scripts/test-platforms runs many more tests on it."""
import shutil
from pathlib import Path

import pytest

import harness as h

pytestmark = h.needs("musl-gcc")

LIBRARY = h.PRIVATE / "libheaptrack_preload.so.musl"
PEAK = dict(site_a=4000000, site_b=5000000)


def build(source, *flags, **options):
    return h.build(source, *flags, compiler="musl-gcc", **options)


def peaks():
    return [h.report(file=file)["totals"]["peak_bytes"] for file in h.recordings() if "peak" in file.name]


def install_without_musl():
    Path("installed").mkdir()
    for file in (h.HEAPTRACK, h.PRIVATE / "heaptrack-collector", h.PRIVATE / "libheaptrack_preload.so"):
        shutil.copy(file, "installed")
    return "installed/heaptrack"


def test_launch():
    assert h.record(build("peak.c")).succeeds().out == "OK\n"
    h.expect_cost("peak", **PEAK)


def test_launch_through_the_loader_and_as_an_interpreter():
    program = build("peak.c")
    Path("script").write_text(f"#!{program}\n")
    Path("script").chmod(0o755)
    for command in ([next(Path("/lib").glob("ld-musl-*.so.1")), program], ["./script"]):
        h.record(*command).succeeds()
        h.expect_cost("peak", **PEAK)


@pytest.mark.parametrize("way", ["execv", "posix_spawn", "system", "popen"])
def test_children_of_the_other_c_library(way):
    of_glibc, of_musl = h.build("peak.c", output="peak_glibc"), build("peak.c", output="peak_musl")
    for parent in (h.build("starts_others.c", output="glibc"), build("starts_others.c", output="musl")):
        process = h.record(parent, way, of_glibc, of_musl).succeeds()
        assert process.out == "OK\nOK\n" and "not recorded" not in process.err and peaks() == [9000000] * 2


def test_glibc_leaves_the_library_for_musl_idle():
    process = h.Process(h.build("peak.c"), env={"LD_PRELOAD": str(LIBRARY)}).succeeds()
    assert (process.out, process.err) == ("OK\n", "")


def test_without_the_library_for_musl():
    heaptrack, program = install_without_musl(), build("peak.c")
    process = h.Process(heaptrack, "-o", "rec", "sh", "-c", f"{program} && true").succeeds()
    assert process.out == "OK\n" and "install musl-tools" in process.err
    process = h.Process(heaptrack, "-o", "rec", program)
    assert process.wait() == 125 and "install musl-tools" in process.err
    assert h.Process(heaptrack, "--best-effort", "--exec", "-o", "rec", program).succeeds().out == "OK\n"


def test_stacks_lead_through_musl():
    h.record(build("through_libc.c")).succeeds()
    found = set()
    for frames, _ in h.stacks("allocations"):
        own = [name for name in frames if name.startswith(("via_", "with_", "in_thread", "main"))]
        assert frames.index(own[0]) <= 1, frames
        found.add(tuple(own))
    sites = [f"via_{name}" for name in ("strdup", "fopen", "getline", "asprintf", "opendir", "qsort", "signal")]
    assert found == {("main",), ("main", "via_exit"), ("in_thread", "via_pthread_exit"),
                     *((start, "with_frame_pointer", site) for start in ("main", "in_thread") for site in sites)}
    assert "unwind tables" not in h.run(h.PRINT, "rec.zst")


@pytest.mark.parametrize("flags", [[], ["--sample=1"]], ids=["exact", "sampled"])
def test_entries_that_call_one_another_count_once(flags):
    assert "too high" not in h.record(build("musl_entries.c"), flags=flags).succeeds().err
    h.expect(via_calloc=(2, 2 * 100000), via_memalign=(1, 2000), via_posix_memalign=(1, 3000), via_valloc=(1, 4000))
