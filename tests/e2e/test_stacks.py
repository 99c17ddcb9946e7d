"""Stacks are whole and right, however the frames are laid out."""
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import harness as h


def verify(*command, env=None, least_recognised=0):
    """Records under the build of the library that compares each stack with unw_backtrace's. Returns their number."""
    # The previous call's collector may still be exiting, and a running program cannot be overwritten.
    if not Path("verifying").exists():
        Path("verifying").mkdir()
        shutil.copy(h.HEAPTRACK, "verifying")
        shutil.copy(h.PRIVATE / "heaptrack-collector", "verifying")
        shutil.copy(h.BUILD / "tests" / "libheaptrack_verify.so", "verifying/libheaptrack_preload.so")
    process = h.Process("verifying/heaptrack", "--raw", "-o", "rec", *command, env=env).succeeds()
    counts = re.findall(r"verified (\d+) stacks, (\d+) differ", process.err)
    assert counts and all(different == "0" for _, different in counts), process.err
    assert sum(map(int, re.findall(r"(\d+) were recognised whole", process.err))) >= least_recognised
    return sum(int(verified) for verified, _ in counts)


@pytest.mark.parametrize("command", [
    [h.PYTHON, "-c", "import json, decimal, asyncio; json.loads(json.dumps([{'a': [str(i)]} for i in range(20000)]))"],
    ["ruby", "-rjson", "-e", "Thread.new { JSON.parse(JSON.generate((1..20000).map { |i| [i.to_s * 20] })) }.join"],
    ["sqlite3", ":memory:", "with recursive c(x) as (select 1 union all select x + 1 from c where x < 50000) "
     "select count(distinct hex(x) || 'x') from c"],
    ["c++", "-O1", "-S", "-o", "/dev/null", h.PROGRAMS / "control_flow.cpp"],
], ids=["python", "ruby", "sqlite", "compiler"])
def test_real_programs_have_libunwinds_stacks(command):
    assert verify(*command, env={"PYTHONMALLOC": "malloc"}) > 50000


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-fno-omit-frame-pointer"]])
def test_hard_frames_have_libunwinds_stacks(flags):
    assert verify(h.build("hard_stacks.c", *flags)) >= 21
    program = h.build("odd_stacks.c", *flags)
    for mode in ("altstack", "thread", "vla"):
        assert verify(program, mode, 1 << 18) >= 10


@pytest.mark.default_mechanisms("only the default walker recognises stacks")
@pytest.mark.parametrize("depths, least_recognised", [([4], 59000), ([4, 7], 60000), ([12, 4, 4, 4], 120000)],
                         ids=["all_fit", "cache_overflows", "cache_rests_and_goes_on"])
def test_many_stacks_that_start_at_one_place(depths, least_recognised):
    assert verify(h.build("many_callers.c"), *depths, least_recognised=least_recognised) >= 60000 * len(depths)


if not h.IS_AARCH64:
    @pytest.mark.default_mechanisms("only the default walker recognises stacks")
    def test_stacks_that_end_at_data_in_the_frame_pointer_are_recognised():
        program = h.build("stray_frame_pointer.c", "-O2", "-fomit-frame-pointer")
        assert verify(program, least_recognised=79000) >= 80000
        h.record(program).succeeds()
        h.expect(without_table=(80000, 80000), main=(8000, 8000), calls_one_that_saves_it=(20000, 20000))

    @pytest.mark.default_mechanisms("libunwind guesses in another way")
    def test_data_never_passes_for_a_frame_pointer():
        h.record(h.build("random_frame_pointers.c", "-O2", "-fomit-frame-pointer")).succeeds()
        calls = h.stacks("allocations")
        assert sum(count for _, count in calls) == 200000
        assert sorted(h.stacks("leaked")) == sorted((frames, len(frames) * count) for frames, count in calls)


@pytest.mark.default_mechanisms("only the default walker recognises stacks")
@pytest.mark.parametrize("kind", ["at_sp", "at_fp"])
def test_stacks_through_a_link_are_recognised(kind):
    assert verify(h.build("linked_stacks.c"), kind, "own", "sound", least_recognised=2700) >= 3000


@pytest.mark.parametrize("mechanism", [[], ["--unwind=libunwind"]])
@pytest.mark.parametrize("place", ["own", "mapped"])
@pytest.mark.parametrize("kind", ["at_sp", "at_fp", "marked", "marked_twice"])
def test_stacks_go_on_through_a_link(kind, place, mechanism):
    h.record(h.build("linked_stacks.c"), kind, place, flags=mechanism).succeeds()
    leaked = Counter()
    for frames, count in h.stacks("leaked"):
        leaked[tuple(frames)] += count * ("leaf" in frames)
    assert +leaked == {("main", "from_a", kind, "leaf"): 10000, ("main", "from_b", kind, "leaf"): 20000,
                       (kind, "leaf"): 20000}


def test_stacks_go_on_from_a_higher_stack():
    h.record(h.build("switches_upwards.c")).succeeds()
    rows = [row for row in h.stacks("leaked") if "in_thread" in row[0]]
    assert [h.under(name, rows) for name in ("directly", "beyond_rbx", "beyond_generated")] == [1000, 2000, 3000]


def leaked_at(function):
    return {tuple(frames): count for frames, count in h.stacks("leaked") if frames[-1:] == [function]}


@pytest.mark.parametrize("mechanism", [[], ["--unwind=libunwind"]])
def test_stacks_go_on_through_a_return_address_in_a_register(mechanism):
    h.record(h.build("odd_registers.c"), flags=mechanism).succeeds()
    assert leaked_at("whole") == {("main", caller, "returns_by_register", "whole"): 1000
                                  for caller in ("from_a", "from_b")}


def test_stacks_end_where_a_register_is_not_known():
    h.record(h.build("odd_registers.c")).succeeds()
    assert leaked_at("up_to_lost") == {("keeps_frame_pointer", "forgets_frame_pointer", "up_to_lost"): 1000}
    assert leaked_at("up_to_clobbered") == {("returns_by_register", "without_table", "up_to_clobbered"): 1000}


@pytest.mark.parametrize("mechanism", [[], ["--unwind=libunwind"]])
def test_small_stack_with_a_link_does_not_overflow(mechanism):
    h.record(h.build("small_linked_stack.c"), flags=mechanism, env={"LD_BIND_NOW": "1"}).succeeds()
    assert (["main", "switch_stack", "on_small_stack"], 100) in h.stacks("leaked")


# Only on x86-64 are goroutines followed.
if not h.IS_AARCH64:
    def test_stale_link_to_a_call_from_go_does_no_harm():
        h.record(h.build("false_goroutines.c", "-DBY_LINK")).succeeds()
        h.expect(under_false_call=(1800, 1800000), try_often=(300, 300000))


@pytest.mark.default_mechanisms("libunwind's single steps misread this table")
@pytest.mark.parametrize("mode", ["plain", "altstack", "slow"])
@pytest.mark.parametrize("flags", [[], ["-DWITHOUT_RULES"]])
def test_signal_returns_through_the_programs_own_code(flags, mode):
    h.record(h.build("own_restorer.c", *flags), mode).succeeds()
    [(frames, leaked)] = [row for row in h.stacks("leaked") if "in_handler" in row[0]]
    assert (frames[:3], frames[4], leaked) == (["main", "caller", "trap"], "handler", 3000)


AARCH64_FLAGS = [["-mbranch-protection=standard"], ["-mbranch-protection=pac-ret+leaf+b-key", "-O0"],
                 ["-march=armv8.3-a+sve", "-mbranch-protection=pac-ret", "-fomit-frame-pointer"]]


@pytest.mark.parametrize("mechanism", [[], ["--unwind=libunwind"]])
@pytest.mark.parametrize("flags", [[]] + AARCH64_FLAGS * h.IS_AARCH64)
def test_hard_frames_reach_main(flags, mechanism):
    h.record(h.build("hard_stacks.c", *flags), flags=mechanism).succeeds()
    rows = [row for row in h.stacks("leaked") if "main" in row[0]]
    for site in ("realigned", "through_rbx", "without_tables", "same_depth_a", "same_depth_b", "at_depth_1000", "vast",
                 "with_vectors", "interrupted_leaf"):
        assert h.under(site, rows) == 30, site
    assert [frames for frames, _ in rows if "without_tables" in frames] == [["main", "without_tables", "leaf"]]
    assert [frames.count("recurse") for frames, _ in rows if "at_depth_1000" in frames] == [1000]
    [(cut, leaked)] = [row for row in h.stacks("leaked") if "at_depth_5000" in row[0]]
    assert cut[0] == "[stack cut]" and cut.count("recurse") >= 1024 and leaked == 30


@pytest.mark.parametrize("mode, size, caller, leaked", [
    ("altstack", 32768, "raise_signal", 60010), ("altstack", 8192, "in_handler", 60010),
    ("coroutine", 4096, "coroutine_body", 120040), ("thread", 32768, "thread_body", 60030),
    ("vla", 0, "with_vla", 60050)])
def test_other_and_small_stacks(mode, size, caller, leaked):
    h.record(h.build("odd_stacks.c"), mode, size, env={"LD_BIND_NOW": "1"}).succeeds()
    h.expect_cost("leaked", **{caller: leaked})


@pytest.mark.parametrize("flags", [[], ["--sample=1"]])
def test_library_replaced_at_the_same_address(flags):
    h.record(h.build("dl_reuse.c"), h.build_plugin("a"), h.build_plugin("b"), flags=flags).succeeds()
    h.expect(plugin_a=(10, 40010), plugin_b=(10, 50020))
