"""A short round of tests/hostile. A failure prints its seed or its failed call, and the command that repeats it."""
import sys

import pytest

import harness as h

HOSTILE = h.ROOT / "tests" / "hostile"
SEEDS = 50

pytestmark = h.needs_root


def run(script, *arguments):
    process = h.Process(sys.executable, HOSTILE / script, "--jobs=2", *arguments, env={"HEAPTRACK_BUILD": str(h.BUILD)})
    assert process.wait(1000) == 0, process.out + process.err
    return process.out


def test_generated_programs():
    assert f" {SEEDS} first attaches\n" in run("run.py", f"1-{SEEDS}", *h.MECHANISMS)


def test_generated_programs_with_a_built_in_allocator():
    assert " 10 first attaches\n" in run("run.py", "1-10", "--built-in", *h.MECHANISMS)


@pytest.mark.default_mechanisms("the cases name their own")
@pytest.mark.unsanitized("the library is the same in both builds")
@pytest.mark.parametrize("case", ["children", "leaks", "attach-sample"])
def test_failed_system_calls(case):
    assert "; 0 faults" in run("failed_calls.py", case, "--most=1")
