"""A short round of tests/hostile. A failure prints its seed, and the command that repeats it."""
import sys

import harness as h

HOSTILE = h.ROOT / "tests" / "hostile"
SEEDS = 60
LEFT_OUT = "large_environment,clone_vm,autodisarm,timer_switch,timer_move,unmapped_stack," \
    "fork,raw_fork,timer_fork,timer_exit,killed_child,dlmopen,locked_file,drops_preload,stop_the_world," \
    "raw_protection,orphan,protected_frames,slow_vfork"

pytestmark = h.needs_root


def run(script, *arguments):
    process = h.Process(sys.executable, HOSTILE / script, "--jobs=2", *arguments, env={"HEAPTRACK_BUILD": str(h.BUILD)})
    assert process.wait(500) == 0, process.out + process.err
    return process.out


def test_generated_programs():
    assert f" {SEEDS} first attaches\n" in run("run.py", f"1-{SEEDS}", f"--without={LEFT_OUT}")
