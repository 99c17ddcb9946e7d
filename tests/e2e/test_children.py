"""A process tree is followed, each program into a file of its own."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import harness as h


@pytest.mark.parametrize("how, size", [("fork", 30001), ("exec", 30002), ("spawn", 30003), ("vfork", 30004)])
def test_children(how, size):
    process = h.record(h.build("children.c"), how).succeeds()
    h.expect(parent_before=(1, 1111), parent_after=(1, 2222), **{f"child_{how}": (0, 0)})
    h.expect(h.recordings()[1:], parent_before=(0, 0), **{f"child_{how}": (1, size)})
    assert len(h.recordings()) == 2 and h.recordings()[1].name in process.err
    # musl tells no hook what main has returned.
    endings = "exit|gone" if b"ld-musl" in Path("children").read_bytes() else "exit"
    assert re.search(f"\n#end ({endings}) 0\n", h.text_of(h.recordings()[1]))


@pytest.mark.parametrize("workers, is_suggested", [(1, False), (2, True)])
def test_workers_that_together_outweigh_their_parent_are_in_the_suggested_report(workers, is_suggested):
    message = h.record(h.build("take_turns.c"), 1, workers, 15_000_000).succeeds().err
    assert ("rec.children" in message.split("next: ")[1]) == is_suggested


def test_daemon_outlives_heaptrack():
    script = "(setsid sh -c 'until [ -e stop ]; do sleep 0.1; done; exec $0' $0 &) >/dev/null 2>&1"
    process = h.record("sh", "-c", script, h.build("peak.c"), stderr=subprocess.PIPE, env={"TMPDIR": os.getcwd()})
    try:
        assert b"still recorded" in process.popen.communicate(timeout=30)[1] and process.wait() == 0
    finally:
        Path("stop").touch()
    h.wait_for(lambda: not list(Path().glob("heaptrack-*")), "end of the collector")
    assert h.report(file=next(Path("rec.children").glob("peak.*")))["totals"]["peak_bytes"] == 9000000


def test_no_children():
    process = h.record("env", h.build("children.c"), "exec", flags=["--no-children"]).succeeds()
    h.expect(h.recordings(), parent_after=(1, 2222), child_exec=(0, 0))
    assert [path.name.split(".")[0] for path in h.recordings()] == ["rec", "env"] and "not recorded" not in process.err


def test_last_program_of_the_first_process_owns_the_name():
    Path("wrapper").write_text(f"#!/bin/sh\nexec env -i {h.build('peak.c')}\n")
    Path("wrapper").chmod(0o755)
    h.record("./wrapper").succeeds()
    assert h.report()["totals"]["peak_bytes"] == 9000000
    assert [h.report(file=file)["recordings"][0]["end"] for file in h.recordings()] == ["exit", "exec", "exec"]


@pytest.mark.parametrize("how", ["system", "popen", "posix_spawnp", "execle", "execvp", "fexecve"])
def test_cleared_environment(how):
    h.record(h.build("bare_children.c"), how).succeeds()
    h.expect(h.recordings(), in_child=(1, 123))


def test_fork_among_threads():
    h.record(h.build("forks_among_threads.c")).succeeds()
    h.expect(in_parent=(1, 400), in_child=(0, 0))
    h.expect(["rec.children"], in_parent=(0, 0), in_child=(60, 30000))
    assert len(h.recordings()) == 61


@pytest.mark.parametrize("arguments", [[], ["many"]], ids=["one_stack", "many_stacks"])
def test_child_returns_from_the_handler_that_forked_it(arguments):
    h.record(h.build("forks_in_handler.c"), *arguments).succeeds()
    h.expect(in_child=(0, 0))
    h.expect(["rec.children"], in_child=(31, 9300))


def test_make_with_a_thousand_processes():
    Path("Makefile").write_text(f"all: $(shell seq 1000) ;\n%:\n\t@{h.build('entries.c')}\nMakefile: ;\n")
    process = h.record("make", "-j16", env={"MAKEFLAGS": ""}).succeeds()
    h.expect(["rec.children"], via_malloc=(1000, 1001000))
    assert "the largest" in process.err and len(process.err.splitlines()) < 12


def test_an_earlier_runs_children_do_not_mix_in():
    program = h.build("children.c")
    h.record(program, "fork").succeeds()
    Path("rec.children/notes.txt").write_text("mine")
    h.record(program, "spawn").succeeds()
    h.expect(h.recordings(), child_fork=(0, 0), child_spawn=(1, 30003))
    assert Path("rec.children/notes.txt").exists()


@h.needs_root
def test_child_in_other_namespaces():
    if h.Process("unshare", "-npf", "true").wait() != 0:
        pytest.skip("cannot make namespaces here")
    h.record("unshare", "-npf", h.build("entries.c")).succeeds()
    h.expect(h.recordings(), via_malloc=(1, 1001))


def test_nested_heaptrack_keeps_its_program():
    process = h.record(h.HEAPTRACK, "-q", "-o", "inner", h.build("peak.c")).succeeds()
    assert "another heaptrack" in process.err and "setuid" not in process.err.replace(os.getcwd(), "")
    assert h.report(file="inner.zst")["totals"]["peak_bytes"] == 9000000


def test_static_child_runs_and_is_mentioned():
    process = h.record("sh", "-c", f"{h.build('peak.c', '-static')}; true").succeeds()
    assert process.out == "OK\n" and "peak is not recorded: it is static" in process.err


@h.needs_root
def test_setuid_child_runs_and_is_mentioned():
    program = h.build("peak.c")
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("setuid has no effect here")
    process = h.record("bash", "-c", f"{program}; true").succeeds()
    assert process.out == "OK\n" and "peak is not recorded: it may be setuid" in process.err


def test_child_with_too_old_a_glibc_is_left_alone():
    """The version is told by the name of the loader's file."""
    loader = re.search(r"interpreter: (.*)]", h.run("readelf", "-l", h.build("peak.c")))[1]
    shutil.copy(loader, "ld-2.12.so")
    Path("loader").symlink_to("ld-2.12.so")
    program = h.build("peak.c", "-Wl,--dynamic-linker=./loader")
    process = h.record("sh", "-c", f"{program} && true").succeeds()
    assert process.out == "OK\n" and "peak is not recorded: its glibc is too old" in process.err
    process = h.record(program, flags=["--best-effort"]).succeeds()
    assert process.out == "OK\n" and "too old" in process.err


def test_wrapper_of_a_static_program_is_a_failure():
    process = h.record("env", h.build("peak.c", "-static"))
    assert process.wait() == 125 and process.out == "OK\n" and "static" in process.err
    assert "could not be recorded" in str(h.report()["warnings"])


def test_files_have_the_name_that_a_program_was_called_by():
    Path("alias").symlink_to(h.build("peak.c"))
    h.record("sh", "-c", "./alias; true").succeeds()
    assert len(list(Path("rec.children").glob("alias.*.zst"))) == 1


@pytest.mark.parametrize("title, name", [("server *:6379", "server"), ("other: worker", "peak")])
def test_a_process_with_a_title_is_named_as_it_was_called(title, name):
    Path("server").symlink_to(h.build("peak.c"))
    assert f"heaptrack: {name} (" in h.record("bash", "-c", f"exec -a '{title}' ./server").succeeds().err


@pytest.mark.parametrize("title, is_taken", [("takes_title: worker", True), ("other: worker", False)])
def test_a_child_has_the_title_that_it_gave_itself(title, is_taken):
    program = h.build("takes_title.c")
    client = h.record(program, title, stdin=subprocess.PIPE)
    h.wait_for(lambda: [file for file in h.recordings()[1:] if file.stat().st_size], "child's first chunk")
    client.popen.stdin.close()
    client.succeeds()
    assert h.report(file=h.recordings()[1])["recordings"][0]["command"] == (title if is_taken else f"{program} {title}")
    table = h.run(h.PRINT, "rec.zst", "--children").split("\nProcesses\n")[1]
    assert f"  takes_title {title}\n" in table


def test_leaks_that_add_up_to_more_than_the_peak_are_explained():
    Path("hold.c").write_text("#include <stdlib.h>\nint main(void) { void *volatile held = malloc(2000000); }")
    hold = h.build("hold.c", folder=Path())
    h.record("sh", "-c", f"for i in 1 2 3 4 5; do {hold}; sleep 0.05; done").succeeds()
    assert "adds up what each process had live" in str(h.report("--children")["notes"])
    assert "adds up" not in str(h.report()["notes"])


def test_a_failed_fork_is_no_missing_child():
    process = h.record(h.build("fork_fails.c")).succeeds()
    assert process.out == "OK\n" and "not recorded" not in process.err


def test_child_started_through_the_loader():
    loader = h.LOADER
    process = h.record("sh", "-c", f"{loader} $0; :", h.build("peak.c")).succeeds()
    assert "not recorded" not in process.err and h.report(file=h.recordings()[1])["totals"]["peak_bytes"] == 9000000
    alone = h.build("peak.c", "-static", output="alone")
    assert "it is static" in h.record("sh", "-c", f"{loader} --argv0 x $0; :", alone).succeeds().err
