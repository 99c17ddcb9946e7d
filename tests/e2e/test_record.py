"""A launched program's figures are exact."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness as h

C_ENTRIES = dict(
    via_malloc=(1, 1001), via_malloc_zero=(1, 0), via_calloc=(1, 1002), via_realloc_null=(1, 1003),
    via_realloc_grow=(2, 200004), via_realloc_shrink=(2, 1005), via_realloc_zero=(1, 0), via_realloc_fail=(1, 1007),
    via_reallocarray=(2, 1008), via_posix_memalign=(1, 1009), via_aligned_alloc=(1, 1024), via_memalign=(1, 1011),
    via_valloc=(1, 1012), via_pvalloc=(1, 1013), via_strdup=(1, 1014), via_strndup=(1, 1015), via_failures=(0, 0),
    via_memalign_freed=(1, 0))
CXX_ENTRIES = dict(
    via_new=(1, 2001), via_new_array=(1, 2002), via_new_nothrow=(1, 2003), via_new_array_nothrow=(1, 2004),
    via_new_aligned=(1, 2048), via_new_array_aligned=(1, 2112), via_new_aligned_nothrow=(1, 2176),
    via_new_aligned_odd=(1, 2005), via_delete_sized=(1, 0), via_delete_array=(1, 0), via_delete_aligned=(1, 0))
ALLOCATORS = {"JEMALLOC": "jemalloc", "TCMALLOC": "tcmalloc_minimal", "MIMALLOC": "mimalloc"}


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-fno-pie"], ["-fno-plt", "-Wl,-z,now"]])
def test_c_entries(flags):
    h.record(h.build("entries.c", *flags)).succeeds()
    h.expect(**C_ENTRIES)


def test_cxx_entries():
    h.record(h.build("entries_cxx.cpp")).succeeds()
    h.expect(**CXX_ENTRIES)


@pytest.mark.parametrize("library", ALLOCATORS.values())
def test_other_allocators_linked_and_preloaded(library):
    h.record(h.build("entries_cxx.cpp", f"-l{library}", "-DNO_FAILING_NEW")).succeeds()
    h.expect(**CXX_ENTRIES)
    h.record("env", f"LD_PRELOAD=lib{library}.so", h.build("entries_cxx.cpp", "-DNO_FAILING_NEW")).succeeds()
    h.expect(**CXX_ENTRIES)
    assert h.report()["totals"]["mapped_bytes"] == 0


@pytest.mark.parametrize("name", [*ALLOCATORS, "GLIBC"])
def test_extended_entries_count_once(name):
    libraries = [f"-l{ALLOCATORS[name]}"] if name in ALLOCATORS else []
    h.record(h.build("extended_entries.c", f"-D{name}", *libraries)).succeeds()
    h.expect(kept=(1, 1001), aligned=(1, 1024), resized=(2, 50003), returned=(2, 0), copied=(1, 6))
    assert h.report()["warnings"] == []


def test_the_users_preload_is_kept_and_its_inner_calls_count_once():
    process = h.record(h.build("entries.c"), env={"LD_PRELOAD": str(h.build("wrapping_malloc.c"))}).succeeds()
    assert int(re.search(r"wrapped (\d+) calls", process.out)[1]) > 5
    h.expect(**C_ENTRIES)


def test_a_handler_between_nested_hooks_is_named_as_a_cause():
    h.record(h.build("signal_between_hooks.c"), env={"LD_PRELOAD": str(h.build("wrapping_malloc.c"))}).succeeds()
    h.expect_cost("leaked", in_handler=77, interrupted=77 + 8 * (65536 if h.IS_AARCH64 else 4096))
    assert "counted twice because a signal handler allocated" in str(h.report()["warnings"])


def test_sampling_says_when_inner_calls_spoil_it():
    wrapper = h.build("wrapping_malloc.c")
    h.record(h.build("entries.c"), flags=["--sample=1"], env={"LD_PRELOAD": str(wrapper)}).succeeds()
    assert "estimated too high" in str(h.report()["warnings"])
    h.record("./entries", flags=["--sample=1"]).succeeds()
    assert "estimated too high" not in str(h.report()["warnings"])


def test_the_users_exec_wrapper_is_kept():
    h.record("env", "false", env={"LD_PRELOAD": str(h.build("wrapping_exec.c"))}).succeeds()
    assert "\nX false\n" in h.text_of()


def test_cross_thread_frees():
    h.record(h.build("cross_thread.c")).succeeds()
    h.expect(produce=(400000, 0), regrow=(400000, 0), leak_racing=(8000, 8800000), leak_final=(8, 32776))
    assert h.report()["warnings"] == []


def test_crowds_of_threads():
    h.record(h.build("thread_crowds.c")).succeeds()
    h.expect(in_crowd=(9000, 90000))
    assert h.report()["warnings"] == []


def test_busy_crowd_that_uses_up_the_buffers():
    process = h.record(h.build("busy_crowd.c"), stdin=subprocess.PIPE).ready()
    collector = h.collector_of(process)
    h.stop(collector)
    try:
        process.popen.stdin.close()
        time.sleep(0.3)
    finally:
        os.kill(collector, signal.SIGCONT)
    process.succeeds()
    h.expect(swap=(3000000, 6400))
    assert h.report()["warnings"] == []


def test_short_threads_and_kdes_reader():
    process = h.record(h.build("thread_churn.c")).succeeds()
    answers = dict(tls_block=(8000, 0), thread_leak=(4000, 96000), destructor_leak=(4000, 160000))
    h.expect(**answers)
    for reader in h.READERS[1:]:
        h.expect(reader=reader, **answers)
        assert h.Process(reader, "rec.zst").succeeds().err == ""
    assert int(re.search(r"maxrss=(\d+)", process.out)[1]) < 30000, "ended threads' buffers are not reused"


@pytest.mark.parametrize("seed, threads", [(1, 1), (2, 2), (3, 5), (4, 16), (5, 150)])
def test_random_programs_agree_with_a_model(seed, threads):
    model = json.loads(h.record(h.build("random_calls.c"), seed, threads).succeeds().out)
    for cost in ("allocations", "temporary", "leaked", "peak"):
        h.expect_cost(cost, **{site: costs[cost] for site, costs in model.items()})


def test_peak_is_exact_and_holds_nothing_of_ours():
    h.record(h.build("peak.c")).succeeds()
    h.expect_cost("peak", site_a=4000000, site_b=5000000)
    assert h.report()["totals"]["peak_bytes"] == 9000000


def test_mappings():
    h.record(h.build("mapped.c")).succeeds()
    h.expect(big_block=(1, 4194304), map_kept=(0, 0))
    h.expect_cost("mapped", map_kept=33554432, map_trimmed=6291456, map_returned=0, big_block=0)
    h.record(h.build("remapped.c")).succeeds()
    pages = dict(grown=8, map_for_growing=0, failed_to_grow=2, overlaid=3, rounded=1, of_a_file=0)
    h.expect_cost("mapped", **{site: count * h.PAGE_BYTES for site, count in pages.items()})


@pytest.mark.parametrize("flags", [
    [], ["-no-pie", "-fno-pie"], ["-xc++", "-D_Thread_local=thread_local", "-fpermissive"]])
def test_api(flags):
    source = h.PROGRAMS / "pool.c"
    h.run("cc", "-O2", "-g", "-w", "-rdynamic", f"-I{h.ROOT}/preload", *flags, source, "-o", "pool")
    h.run("./pool")
    h.record("./pool").succeeds()
    calls = {frames[-1].split("(")[0]: value for frames, value in h.stacks("allocations")}
    leaked = {frames[-1].split("(")[0]: value for frames, value in h.stacks("leaked")}
    assert (calls["from_pool"], calls["before_pause"], "while_paused" in calls) == (10, 1, False)
    assert [leaked.get(site) for site in ("make_arena", "from_pool", "grow", "before_pause", "after_resume")] == \
        [4096, 320, 64, None, 30]
    text = h.text_of()
    assert "\n#mark resumed?again\n" in text and "\n#pause\n" in text
    assert "-xc++" in flags or "\nS 11 leak:nor_this_one\n" in text


def test_copy_of_an_idle_program_is_current():
    process = h.record("ruby", "-e", "$k = 'x' * 77_000_000; $stdout.sync = true; puts 'READY'; sleep").ready()

    def copy_has_the_string():
        time.sleep(0.2)
        shutil.copy("rec.zst", "copy.zst")
        return Path("copy.zst").stat().st_size and h.report(file="copy.zst")["totals"]["leaked_bytes"] > 77000000
    h.wait_for(copy_has_the_string, "current copy")
    assert h.report(file="copy.zst")["complete"] is False and process.popen.poll() is None


def test_sampling_estimates_without_bias():
    h.record(h.build("cross_thread.c"), flags=["--sample=4096"]).succeeds()
    for reader in h.READERS:
        leaked = h.stacks("leaked", reader=reader)
        assert h.under("leak_racing", leaked) == pytest.approx(8800000, rel=0.12)
        assert h.under("regrow", leaked) == h.under("produce", leaked) == 0
    assert h.under("produce", h.stacks("allocations")) == pytest.approx(400000, rel=0.02)
    assert h.report()["estimated"] is True


@pytest.mark.parametrize("by", ["self", "other"])
def test_a_thread_that_is_renamed_for_each_task(by):
    h.record(h.build("renames.c"), by).succeeds()
    calls = {thread["name"]: thread["allocations"] for thread in h.report()["threads"]}
    assert calls["even"] == pytest.approx(200000, abs=5) and calls["odd"] == pytest.approx(200000, abs=5)
    h.record("./renames", by, flags=["--sample=64KiB"]).succeeds()
    assert h.under("task", h.stacks("temporary")) == pytest.approx(h.under("task", h.stacks("allocations")), rel=0.01)


@pytest.mark.parametrize("when", ["first", "later"])
def test_a_child_of_vfork_keeps_its_name_to_itself(when):
    h.record(h.build("renamed_vfork_child.c"), when).succeeds()
    leaked = {thread["name"]: thread["leaked_bytes"] for thread in h.report()["threads"]}
    assert (leaked["kid"], leaked.get("parent")) == (14, 1000000)


def test_sampling_follows_a_block_that_is_resized_in_place():
    h.record(h.build("resizes_in_place.c"), flags=["--sample=4096"]).succeeds()
    h.expect_cost("leaked", passing=0)
    assert h.under("lasting", h.stacks("leaked")) == pytest.approx(8_000_000, rel=0.1)


def test_sampling_tells_temporary_blocks():
    h.record(h.build("churn.c", folder=h.WORKLOADS), 1, 3, 3000000, flags=["--sample=4096"]).succeeds()
    temporary = h.stacks("temporary")
    assert h.under("temporary", temporary) == pytest.approx(1000000, rel=0.06)
    assert h.under("replace", temporary) == 0
    assert h.under("temporary", h.stacks("leaked")) == 0


@pytest.mark.parametrize("command", [
    [h.PYTHON, "-S", "-c", "import json; print(len(json.dumps([str(i) * 9 for i in range(30000)])))"],
    ["sqlite3", ":memory:", "create table t(a); with recursive c(x) as (select 1 union all select x + 1 from c "
     "where x < 20000) insert into t select hex(x) from c; select count(distinct a || 'x') from t"],
    ["perl", "-e", "my %h; $h{$_} = [$_, 'x' x ($_ % 90)] for 1..30000; print scalar(keys %h)"],
], ids=["python", "sqlite", "perl"])
def test_call_counts_agree_with_valgrind(command):
    env = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
    valgrind = h.Process("valgrind", "--undef-value-errors=no", "--leak-check=no", *command, env=env).succeeds()
    theirs = int(re.search(r"total heap usage: ([\d,]+) allocs", valgrind.err)[1].replace(",", ""))
    h.record(*command, env=env).succeeds()
    assert h.report()["totals"]["allocations"] == pytest.approx(theirs, rel=0.001)


def build_meanwhile():
    return h.build("meanwhile.c", h.build("meanwhile.c", "-DLIBRARY", "-shared", "-fPIC", output="libmeanwhile.so"))


@pytest.mark.parametrize("old_block", ["paused", "forked", "nested"])
def test_a_realloc_does_not_free_the_next_block_at_its_old_address(old_block):
    h.record(build_meanwhile(), old_block).succeeds()
    h.expect(h.recordings()[-1:], reuse=(1, 777), first=(int(old_block == "nested"), 0))


def test_a_sample_that_is_taken_as_a_pause_begins_is_freed():
    h.record(build_meanwhile(), "sampled", flags=["--sample=4096"]).succeeds()
    h.expect(large=(1, 0))
