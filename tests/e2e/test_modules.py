"""Finding the module of an address, which the library does itself where glibc is older than 2.35."""
import re

import pytest

import harness as h


@pytest.fixture
def program():
    h.build("attach_plugin.c", output="attach_plugin.so")
    h.build_plugin("b")
    return h.build("changing_modules.c")


def test_modules_come_and_go_while_others_are_looked_up(program):
    assert h.record(program).succeeds().out == "OK\n"
    h.expect(under_generated_code=(20000, 0), plugin_b=(200, 1000400), plugin_run=(201, 1000441))
    assert h.under("work", h.stacks("allocations")) == 20000


@h.needs_root
def test_variables_of_a_small_module_hold_blocks(program):
    """On an older glibc, such a module lands in the gap between the loader's code and its data."""
    h.record(program, flags=["--find-leaks"]).succeeds()
    assert h.under("plugin_run", h.stacks("lost")) == 1000400


def test_a_new_module_before_one_that_came_back_to_its_place():
    for letter, room in ("a", 8), ("b", 900_000), ("c", 90_000_000):
        h.build("roomy_plugin.c", f"-DSITE=in_{letter}", f"-DROOM={room}", output=f"plugin_{letter}.so")
    h.record(h.build("returning_plugin.c")).succeeds()
    h.expect(in_a=(22, 220), in_b=(23, 230), in_c=(1, 10))


def test_the_library_needs_nothing_newer_than_glibc_2_17():
    symbols = h.run("objdump", "-T", h.PRIVATE / "libheaptrack_preload.so")
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 17


@h.needs("ld.lld")
@pytest.mark.parametrize("layout", ["-fuse-ld=lld", "-Wl,-z,noseparate-code"])
def test_code_that_has_moved_to_another_file_keeps_its_names(layout):
    h.record(h.build("moves_its_code.c", layout)).succeeds()
    assert h.under("in_moved_code", h.stacks("leaked", h.recordings()[1:])) == 7000
