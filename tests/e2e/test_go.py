"""Stacks go on from C to the Go functions that called it, and are those that Go itself sees."""
import os
import shutil
from pathlib import Path

import pytest

import harness as h
from frames import Frames

pytestmark = h.needs("go")


def build(*flags):
    for name in ("cgo_callers.go", "cgo_callees.c"):
        shutil.copy(h.PROGRAMS / name, ".")
    Path("go.mod").write_text("module app\ngo 1.19\n")
    cache = os.environ.get("GOCACHE", str(h.BUILD / "go-cache"))
    h.run("go", "build", "-buildvcs=false", *flags, "-o", "app", env={"GOCACHE": cache, "GOPATH": f"{Path.cwd()}/go"},
          seconds=600)
    return "./app"


def is_written_by_hand(function):
    return function.startswith("main.") and not function.startswith("main._")


def recorded_stacks(frames, size):
    """Each is a list of (function, line), innermost first."""
    for bytes_, node in frames.kinds:
        stack = []
        while bytes_ == size and node:
            address, node = node
            stack += [(function, line) for function, _, line in address.frames]
        if stack:
            yield stack


@pytest.mark.parametrize("flags", [[], ["--unwind=libunwind"]])
def test_stacks_are_those_that_go_sees(flags):
    out = h.record(build(), flags=flags).succeeds().out
    frames = Frames()
    told = {int(size): words[1:] for size, *words in map(str.split, out.splitlines())}
    assert sorted(told) == list(range(7001, 7009))
    for size, words in told.items():
        theirs = [word for word in words if is_written_by_hand(word)]
        ours = {tuple(f"{function}:{line}" for function, line in stack if is_written_by_hand(function))
                for stack in recorded_stacks(frames, size)}
        assert ours == {tuple(theirs)}, size

    def functions(size):
        [stack] = recorded_stacks(frames, size)
        return [function for function, _ in stack]

    assert functions(7006)[0] == "after_callback" and functions(7006)[-1].startswith("runtime.goexit")
    assert functions(7007).index("main.calledBack") < functions(7007).index("call_back")
    assert "thread_body" in functions(7008)
    assert functions(7009)[-1] == "[stack cut]"
    h.expect(**{"main.left": (4000, 4000 * 7001), "main.right": (4000, 4000 * 7002)})


def test_the_go_line_is_the_own_line():
    h.record(build()).succeeds()
    text = h.run(h.PRINT, "rec.zst", "--wrapper", "plain", "-n", "20")
    assert "main.grab (cgo_callers.go:" in text and "main.unusual (cgo_callers.go:" in text
    assert "unwind tables" not in text


def test_a_stripped_program_has_its_go_frames():
    h.record(build("-ldflags=-s -w")).succeeds()
    frames = Frames()
    left, right = ([address.offset for address in frames.stack(size)] for size in (7001, 7002))
    assert len(left) == len(right) > 8 and left != right


@pytest.mark.parametrize("flags", [[], ["--unwind=libunwind"]])
def test_a_false_goroutine_does_no_harm(flags):
    h.record(h.build("false_goroutines.c"), flags=flags).succeeds()
    h.expect(under_false_call=(1800, 1800000))
    # The one that is readable has been followed.
    assert h.under("try_often", h.stacks("allocations")) == 300
