"""Native memory is blamed on the Python line that caused it."""
import struct
import sys
from itertools import groupby
from pathlib import Path

import pytest

import harness as h
import interpreters as i

every_python = pytest.mark.parametrize("python", i.PYTHONS)
GROWTH = h.PROGRAMS / "cache_growth.py"


@every_python
def test_site_is_the_line(python):
    h.record(python, GROWTH).succeeds()
    assert "cache_growth.py:7 (remember)" in i.top_site("Peak")
    ((names, _),) = (row for row in h.stacks("peak") if row[1] >= 40_000_000)
    assert names.index("Py_RunMain") < names.index("<module>") < names.index("remember") < next(
        index for index, name in enumerate(names) if "bytearray" in name.lower())
    assert "_PyEval_EvalFrameDefault" not in names


def test_a_greenlets_stack_starts_with_the_greenlet():
    h.record("/usr/bin/python3", h.PROGRAMS / "greenlets.py").succeeds()
    ((names, _),) = (row for row in h.stacks("peak") if "worker" in row[0] and row[1] > 50_000)
    assert "inner_bootstrap" in names[0] and h.under("worker", h.stacks("peak")) >= 1_000_000
    assert "in no file" not in h.run(h.PRINT, "rec.zst")


@every_python
def test_stacks_match_pythons_own(python):
    i.expect_own_backtraces(h.record(python, h.PROGRAMS / "backtraces.py"), 228)


@every_python
def test_lines_of_long_code_that_runs_out_of_order(python):
    # Each line keeps a block whose size tells the line. The second round takes the other half, further back.
    sizes = {line: 100_000 + line for line in range(2, 2002)}
    Path("long.py").write_text("for half in 0, 1:\n" + "".join(
        f"    if half == {line // 100 % 2}: v{line} = b'x' * ({size} + half * 0)\n" for line, size in sizes.items()))
    h.record(python, "long.py").succeeds()
    stacks = i.stacks_by_size()
    for line, size in sizes.items():
        assert [i.script_lines(stack)[-1][2] for stack in stacks[size + sys.getsizeof(b"")]] == [line]


@pytest.mark.parametrize("flag", ["--sample=20000", "--python-objects"])
def test_stacks_match_with_other_options(flag):
    i.expect_own_backtraces(h.record(h.PYTHON, h.PROGRAMS / "backtraces.py", flags=[flag]), 228)


@every_python
def test_remembered_frames_match_a_full_reading(python):
    i.expect_same_as_full_reading(python, h.PROGRAMS / "many_paths.py")


@every_python
def test_interpreter_is_not_disturbed(python):
    process = h.record(python, h.PROGRAMS / "busy_interpreter.py", flags=["--python-objects"]).succeeds()
    assert process.out == "OK\n" and h.report()["complete"] and len(h.recordings()) == 2
    assert all(h.under("work", h.stacks("allocations", [file])) > 100 for file in h.recordings())


@every_python
def test_callbacks_keep_their_place(python):
    code = """import ctypes as c
def compare(a, b): return len(bytes(700_000))
def sort(): c.CDLL(None).qsort((c.c_int * 2)(), 2, 4, c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)(compare))
sort()"""
    h.record(python, "-c", code).succeeds()
    (stack,) = i.stacks_by_size()[700_033]
    places = ["libffi" if "libffi" in frame.module else frame.function for frame in stack]
    assert places.index("<module>") + 1 == places.index("sort") < places.index("libffi") < places.index("compare")


@every_python
def test_callback_on_a_higher_stack_keeps_its_place(python):
    h.record(python, h.PROGRAMS / "higher_stack.py").succeeds()
    (stack,) = i.stacks_by_size()[700_033]
    places = ["libffi" if "libffi" in frame.module else frame.function for frame in stack]
    assert places.index("interrupted") < places.index("libffi") < places.index("handle")


@every_python
def test_exception_thrown_through_awaits(python):
    assert h.record(python, h.PROGRAMS / "thrown_through.py").succeeds().out == "done\n"
    stacks = i.stacks_by_size()
    assert [frame.function for frame in stacks[600_033].pop() if frame.module == "[python]"].count("wait") == 6
    (stack,) = stacks[700_033]
    places = ["libffi" if "libffi" in frame.module else frame.function for frame in stack
              if "libffi" in frame.module or frame.module == "[python]"]
    assert [place for place, _ in groupby(places)] == ["<module>", "call_back", "libffi", "throw", "delegate", "catch"]


@every_python
@pytest.mark.parametrize("flags", [[], i.NO_TABLES, [*i.NO_TABLES, "-DPOINTS_AT_LOCALS"], ["-DTHROUGH_PYTHON"]],
                         ids=["tables", "no_tables", "false_frame_pointer", "through_python"])
def test_signal_handler_does_not_read_frames_that_are_changing(python, flags):
    code = """import ctypes, sys, time
def generate(): yield
def down(n):
    for _ in range(20): generate()
    if n: down(n - 1)
timer = ctypes.PyDLL(sys.argv[1])
timer.set_timer(1000)
end = time.time() + 1.5
while time.time() < end: down(400)
timer.set_timer(0)"""
    h.record(python, "-c", code, h.build("mapping_handler.c", "-shared", "-fPIC", *flags)).succeeds()
    (names,) = (names for names, _ in h.stacks("mapped") if "map_in_handler" in names)
    assert "<module>" not in names


def test_extension_without_tables_keeps_its_lines_by_frame_pointers():
    library = h.build("plugin.c", "-shared", "-fPIC", "-DSITE=site", "-DSIZE=7777", *i.NO_TABLES,
                      "-fno-omit-frame-pointer")
    h.record(h.PYTHON, "-c", "import ctypes, sys\nctypes.CDLL(sys.argv[1]).plugin_run()", library).succeeds()
    (stack,) = i.stacks_by_size()[7777]
    assert i.script_lines(stack)[-1][2] == 2


def test_deep_stack_keeps_its_innermost_frames():
    code = "import sys; sys.setrecursionlimit(9000)\ndef down(n): down(n - 1) if n else bytes(700_000)\ndown(5000)"
    h.record(h.PYTHON, "-c", code).succeeds()
    (stack,) = i.stacks_by_size()[700_033]
    assert [frame.function for frame in stack if frame.module == "[python]"] == ["[stack cut]"] + ["down"] * 1023


@pytest.mark.parametrize("python", [i.version("python", "3.14t")])
def test_free_threaded_build_gets_a_note(python):
    h.record(python, GROWTH).succeeds()
    assert "Stacks have no Python frames" in h.run(h.PRINT, "rec.zst") and "[python]" not in h.text_of()


def with_published_offsets(python, change):
    """A copy of the interpreter in which `change` has edited the table, given the index of the frame's section."""
    program = bytearray(Path(python).read_bytes())
    version = int(h.run(python, "-c", "import sys; print(sys.hexversion)"))
    start = program.index(b"xdebugpy" + struct.pack("<QQ", version, 0))
    table = memoryview(program)[start:start + 2048].cast("Q")
    change(table, next(index for index in range(250) if table[index + 1:index + 4].tolist() == [8, 0, 56]))
    Path("python").write_bytes(program)
    Path("python").chmod(0o755)
    home = Path(python).parent.parent
    return h.record("./python", GROWTH, env={"PYTHONHOME": str(home), "LD_LIBRARY_PATH": str(home / "lib")})


@pytest.mark.parametrize("python", [i.version("python", "3.14")])
@pytest.mark.parametrize("field, value", [(1, 0), (2, 4), (5, 1 << 40)])
def test_impossible_offsets_are_refused(python, field, value):
    with_published_offsets(python, lambda table, frame: table.__setitem__(frame + field, value)).succeeds()
    assert "Stacks have no Python frames" in h.run(h.PRINT, "rec.zst") and "[python]" not in h.text_of()


@pytest.mark.parametrize("python", [i.version("python", "3.15")])
@pytest.mark.parametrize("field, value", [(1, 24), (1, 72), (2, 72), (3, 16), (5, 3)])
def test_wrong_offsets_of_a_newer_version_do_no_harm(python, field, value):
    with_published_offsets(python, lambda table, frame: table.__setitem__(frame + field, value)).succeeds()
    assert "This Python is newer than heaptrack" in h.run(h.PRINT, "rec.zst") and h.report()["complete"]


@every_python
def test_subinterpreters(python):
    process = h.record(python, h.PROGRAMS / "subinterpreters.py", flags=["--python-objects"]).succeeds()
    stacks = i.stacks_by_size()
    assert all(len(stacks[size + 33]) == 1 for size in range(700_000, 700_003))
    # Before 3.12 a thread shows the frames of the interpreter that it started in.
    innermost = "run" if process.out.strip() in ("10", "11") else "inner"
    assert {i.script_lines(stack)[-1][0] for stack in stacks[700_033]} == {innermost}
    assert {i.script_lines(stack)[-1][0] for stack in stacks[800_033]} == {"run"}


def test_small_objects():
    code = "def build(): return [(n, str(n)) for n in range(300_000)]\nkept = build()"
    h.record(h.PYTHON, "-c", code).succeeds()
    assert "--python-objects" in h.run(h.PRINT, "rec.zst")
    h.record(h.PYTHON, "-c", code, flags=["--python-objects"]).succeeds()
    assert "Record with --python-objects" not in h.run(h.PRINT, "rec.zst")
    assert h.under("build", h.stacks("peak")) > 30_000_000


def test_library_that_comes_and_goes():
    library = h.run(h.PYTHON, "-c", "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))").strip()
    h.record(h.build("embed_python.c"), library).succeeds()
    stacks = i.stacks_by_size()
    for number in range(2):
        assert [i.script_lines(stack) for stack in stacks[700_001 + number]] == [
            [["<module>", "<string>", 2], [f"round{number}", "<string>", 1]]]
    assert {(stack[-1].function, len(i.script_lines(stack))) for stack in stacks[800_000]} == {("after_python", 0)}


def expect_no_harm_from_foreign_state(python, way, *flags):
    prefix, version = h.run(python, "-c", "import sys; print(sys.prefix, '%d.%d' % sys.version_info[:2])").split()
    libraries = [path for folder in ("lib", "lib/*") for path in Path(prefix).glob(f"{folder}/libpython{version}.so.*")]
    process = h.record(h.build("foreign_state.c", *flags), libraries[0], way, flags=["--python-objects"],
                       env={"PYTHONHOME": prefix, "MALLOC_PERTURB_": "165"})
    assert process.succeeds().out == "done\n"
    assert not any("use_locks" in names and "down" in names for names, _ in h.stacks("allocations"))


# The latest is built without a shared library.
@pytest.mark.parametrize("python", i.PYTHONS[:-1])
@i.with_and_without_tables
def test_thread_state_that_is_lent(python, flags):
    expect_no_harm_from_foreign_state(python, "lend", *flags)


# From 3.12, Python itself writes to such a state.
@pytest.mark.parametrize("python", [i.version("python", "3.10"), *([h.PYTHON] if sys.version_info < (3, 12) else [])])
def test_thread_state_that_another_thread_has_deleted(python):
    expect_no_harm_from_foreign_state(python, "delete")


@h.needs_root
@every_python
def test_attach_twice(python):
    code = """import os, time
print('READY', flush=True)
while not os.path.exists('stop'): time.sleep(0.01); eval('bytes(1000)')
kept = bytes(7_000_000)"""
    target = h.Process(python, "-c", code).ready()
    first = h.attach(target.pid, name="first")
    h.wait_for(lambda: Path("first.zst").stat().st_size, "chunk")
    h.detach(first)
    client = h.attach(target.pid)
    Path("stop").touch()
    target.succeeds()
    client.succeeds()
    assert "<string>:4 (<module>)" in i.top_site("Peak")
