"""heaptrack --interpret names the frames of a recording later, from files that may have moved."""
import os
import shutil
from pathlib import Path

import pytest

from frames import FULL, NAME_ONLY, Frames, build_id_path, library, move_debug_data, recorded_site, site
from harness import HEAPTRACK, KDE_PRINT, Process, needs, report, run, stacks, text_of, under


def interpret(*words):
    return Process(HEAPTRACK, "--interpret", *words)


def raw_recording(*flags):
    path = library(*flags, output="lib/libnamed.so")
    assert recorded_site(path, flags=["--raw"]) == []
    return path


def records_without_names(file):
    with_names = ("s", "i", "a", "#module", "#raw", "#alias")
    return [line for line in text_of(file).splitlines() if line.split(" ")[0] not in with_names]


def test_raw_then_interpret_gives_the_names_of_an_ordinary_recording():
    recorded_site(library(output="lib/libnamed.so"))
    ordinary = list(Frames().stack())
    raw_recording()
    before = Path("rec.zst").read_bytes()
    interpret("rec.zst", "-o", "out/named").succeeds()
    assert Path("rec.zst").read_bytes() == before
    assert list(Frames("out/named.zst").stack()) == ordinary
    assert records_without_names("out/named.zst") == records_without_names("rec.zst")
    assert report(file="out/named.zst")["totals"]["peak_bytes"] == report()["totals"]["peak_bytes"]
    assert "#raw" not in text_of("out/named.zst").splitlines()


def thread_names():
    lines = text_of().splitlines()
    strings = [""] + [line.split(" ", 2)[2] for line in lines if line.startswith("s ")]
    return [strings[int(field, 16)] for line in lines if line.startswith("a ") for field in line.split(" ")[3:4]]


def test_in_place_keeps_mode_and_threads_and_can_be_repeated():
    raw_recording()
    threads = thread_names()
    os.chmod("rec.zst", 0o640)
    interpret("rec.zst").succeeds()
    once = text_of()
    assert site() == FULL
    assert thread_names() == threads
    assert os.stat("rec.zst").st_mode & 0o777 == 0o640
    interpret("rec.zst").succeeds()
    assert text_of() == once
    assert not list(Path().glob("rec.zst.*"))


@needs(KDE_PRINT)
def test_kde_reads_the_result():
    raw_recording()
    interpret("rec.zst").succeeds()
    assert under("inner", stacks("leaked", reader=KDE_PRINT)) == 4321


def test_sysroot_with_an_absolute_link_and_its_own_debug_folder():
    path = raw_recording()
    move_debug_data(path, build_id_path("root/usr/lib/debug", path))
    inside = Path(f"root{path}")
    inside.parent.mkdir(parents=True)
    inside.symlink_to("/real.so")
    path.rename("root/real.so")
    interpret("rec.zst", "--sysroot", "root").succeeds()
    assert site() == FULL


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_extra_paths(build_id):
    raw_recording(f"-Wl,--build-id={build_id}")
    Path("lib").rename("moved here")
    assert "libnamed.so: the file was not found" in interpret("rec.zst").succeeds().err
    assert site() == [] and "the file was not found" in text_of()
    interpret("rec.zst", "--extra-paths", "nowhere:moved here").succeeds()
    assert site() == FULL and "the file was not found" not in text_of()


def test_debug_paths_suffice_without_the_library():
    path = raw_recording()
    move_debug_data(path, build_id_path("debug", path))
    path.unlink()
    interpret("rec.zst", "--debug-paths", "debug").succeeds()
    assert site() == FULL


def test_a_rebuilt_library_is_not_used():
    raw_recording()
    library("-DOUTER=wrong", output="lib/libnamed.so")
    assert "wrong build id" in interpret("rec.zst").succeeds().err
    assert site() == []


def test_names_are_kept_until_better_ones_are_found():
    path = library()
    Path("full").mkdir()
    shutil.copy(path, "full")
    run("strip", "--strip-debug", path)
    assert recorded_site(path) == NAME_ONLY
    path.unlink()
    interpret("rec.zst").succeeds()
    assert site() == NAME_ONLY
    interpret("rec.zst", "--debug-paths", "full").succeeds()
    assert site() == FULL


def test_a_cut_recording_stays_readable_and_incomplete():
    raw_recording()
    Path("rec.zst").write_bytes(Path("rec.zst").read_bytes()[:-5])
    before = report()
    interpret("rec.zst").succeeds()
    after = report()
    assert not after["complete"] and after["totals"]["allocations"] == before["totals"]["allocations"]


def test_a_file_that_is_being_written_is_not_replaced():
    raw_recording()
    with open("rec.zst", "ab"):
        process = interpret("rec.zst")
        assert process.wait() == 1 and "still being recorded" in process.err
        interpret("rec.zst", "-o", "copy").succeeds()
    assert site("copy.zst") == FULL


@pytest.mark.parametrize("text, cause", [
    ("v 10400 3\nX program\n", "not a recording made by this heaptrack"),
    ("v 10400 3\n#format ff\n", "newer format"),
    ("v 10400 3\n#format 1\ni 10 7\n", "damaged"),
    ("v 10400 3\n#format 1\ns 1 a\ni 10 1 9\n", "damaged"),
    ("", "empty"),
])
def test_other_input_is_refused_and_left_alone(text, cause):
    Path("bad").write_text(text)
    run("zstd", "-q", "--rm", "bad")
    before = Path("bad.zst").read_bytes()
    process = interpret("bad.zst")
    assert process.wait() == 1
    assert "bad.zst" in process.err and cause in process.err
    assert [path.read_bytes() for path in Path().glob("bad*")] == [before]
