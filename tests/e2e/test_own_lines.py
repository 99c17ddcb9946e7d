"""Rows name the line that the user would change, and quote it when that is safe."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import HEAPTRACK, KDE_HEAPTRACK, PRINT, PROGRAMS, Process, build, needs, record, report, run
from made_up import Recording

LIBRARIES = ["/usr/include/nlohmann/json.hpp", "/usr/include/fmt/format.h", "/usr/include/x264.h"]
needs_libraries = pytest.mark.skipif(not all(map(os.path.exists, LIBRARIES)), reason="needs json, fmt and x264")


def text(*words, file="rec.zst"):
    return run(PRINT, file, *words)


def leaked_rows(*words, file="rec.zst"):
    table = text("-n", "50", *words, file=file).split("\nLeaked")[1].split("\n\n")[0]
    return re.findall(r"^ +[-+\d.]+ \w?B(?: +<?\d+%)? +[-+\d,]+  (.*)", table, re.M)


def marked_places(source):
    lines = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    return {mark[1]: f"({source}:{number})" for number, line in lines if (mark := re.search(r"\S +// (\w+)$", line))}


def places(rows):
    return [re.search(r"\([\w.]+:\d+\)", row)[0] for row in rows]


def record_with_kde(*command):
    run(KDE_HEAPTRACK, "-o", "kde", *command)
    return next(Path().glob("kde.*"))


@needs_libraries
@pytest.mark.parametrize("compiler, level", [("g++", "-O0"), ("g++", "-O2"),
                                             pytest.param("clang++", "-O1", marks=needs("clang++"))])
def test_cxx_rows_skip_libraries_and_implicit_functions(compiler, level):
    record(build("own_lines.cpp", level, "-lfmt", "-lx264", compiler=compiler)).succeeds()
    marks = marked_places("own_lines.cpp")
    order = ["large", "written", "small", "copied", "lambda", "defaulted", "formatted", "constructed", "parsed"]
    rows = leaked_rows()
    assert places(rows[:9]) == [marks[name] for name in order]
    assert rows[0].endswith(", via x264_picture_alloc")
    assert not any("libstdc++" in row for row in rows)
    assert any("pool" in row or "libstdc++" in row for row in leaked_rows("--disable-builtin-suppressions"))
    before = text()
    run(HEAPTRACK, "--interpret", "rec.zst")
    assert text() == before


@needs("rustc")
@pytest.mark.parametrize("flags", ["-Copt-level=0", "-O", "-O -Csymbol-mangling-version=v0"])
@pytest.mark.parametrize("kde", [False, pytest.param(True, marks=needs(KDE_HEAPTRACK))])
def test_rust_rows_skip_derived_functions(flags, kde):
    run("rustc", "-g", *flags.split(), PROGRAMS / "own_lines.rs")
    file = record_with_kde("./own_lines") if kde else record("./own_lines").succeeds() and "rec.zst"
    assert leaked_rows(file=file)[0].startswith(f"own_lines::main {marked_places('own_lines.rs')['cloned']}")
    assert not re.search(r"\$LT\$|::h[0-9a-f]{16}|\b_ZN|\b_RN", text("-s", "1", file=file))


def saved(*stacks, head=()):
    """The first stack leaks most."""
    recording = Recording(*head)
    for position, stack in enumerate(stacks):
        recording.allocate(recording.kind(900 - 100 * position, *stack))
    return recording.save()


MAIN, LOAD, SAVE = (f"{name} /src/app.c:{line} /src/app" for name, line in [("main", 3), ("load", 10), ("save", 20)])
OPEN, GROW, NAME = (f"db_{name} ./db.c:{line} /usr/lib/libdb.so.1"
                    for name, line in [("open", 5), ("grow", 6), ("name", 7)])


def test_each_own_line_is_one_row_and_the_json_keeps_where_it_allocated():
    saved([MAIN, LOAD, OPEN, GROW], [MAIN, SAVE, OPEN, GROW], [MAIN, SAVE, OPEN, NAME])
    assert leaked_rows() == ["save (app.c:20), via db_open", "load (app.c:10), via db_open"]
    assert [(site["name"], site["own_line"]["name"], site["leaked_bytes"]) for site in report()["sites"]] == [
        ("db_grow (db.c:6)", "load (app.c:10)", 900), ("db_grow (db.c:6)", "save (app.c:20)", 800),
        ("db_name (db.c:7)", "save (app.c:20)", 700)]
    assert leaked_rows("--details")[0] == "db_grow (db.c:6), under load (app.c:10)"
    assert leaked_rows("--group-by", "module") == ["/usr/lib/libdb.so.1"]
    assert "save (app.c:20)" in Process(PRINT, "rec.zst", "--watch").succeeds().out


@pytest.mark.parametrize("frames, blamed", [
    ([MAIN, LOAD, "inflate /src/third_party/zlib/inflate.c:9 /src/app"], "load"),
    ([MAIN, LOAD, "parse /src/include/json.hpp:9 /src/app"], "load"),
    ([MAIN, LOAD, "serde::read /home/me/.cargo/registry/src/x/serde-1/de.rs:9 /src/app"], "load"),
    ([MAIN, LOAD, "codec_malloc /src/util.c:9 /src/app"], "load"),
    ([MAIN, LOAD, "from_an_archive :0 /src/app"], "load"),
    ([MAIN, LOAD, "plugin /src/plugin.c:9 /src/libplugin.so"], "plugin"),
    ([MAIN, LOAD, "merged /src/app.c:0 /src/app"], "merged"),
    ([MAIN, LOAD, "enforceCalloc /usr/lib/ldc/x86_64-linux-gnu/include/d/std/memory.d:39 /src/app"], "load"),
    ([MAIN, LOAD, "lookup /src/registry/src/lib.rs:9 /src/app"], "lookup"),
    ([MAIN, OPEN, SAVE, GROW], "save"),
    (["main /vendor/app/a.c:1 /vendor/app/a", "load /vendor/app/a.c:5 /vendor/app/a", GROW], "load"),
    (["main ./a.c:1 /usr/bin/tool", "load ./a.c:5 /usr/bin/tool", GROW], "load"),
    (["main :0 /usr/bin/tool", OPEN, GROW], "db_grow"),
    (["main ./a.c:1 /usr/bin/made-up", "run ./vm.c:5 /usr/lib/libmade-up.so.3", GROW], "run"),
    (["main ./a.c:1 /usr/bin/made-up", "parse ./xml.c:5 /usr/bin/../lib/made-up/../libxml.so.2"], "main"),
    (["main ./a.c:1 /usr/bin/made-up", "draw ./draw.c:5 /usr/bin/../lib/made-up/libdraw.so", GROW], "draw"),
    ([MAIN, LOAD, "keep /src/deps/lua/.././/../keep.c:9 /src/app"], "keep"),
    ([MAIN, LOAD, "inflate ../build/../../deps/inflate.c:9 /src/app"], "load"),
    ([MAIN, LOAD, "plugin /src/plugin.c:9 /src/vendor/bin/../../libplugin.so"], "plugin"),
    (["main :0 /usr/bin/tool", OPEN, "db_malloc :0 /usr/lib/libdb.so.1"], "db_open"),
])
def test_whose_code_it_is(frames, blamed):
    saved(frames)
    assert leaked_rows()[0].split()[0] == blamed


def test_wrapper_and_own_correct_the_choice():
    pool = "pool_get /src/pool/pool.c:4 /src/app"
    saved([MAIN, LOAD, pool], [MAIN, SAVE, OPEN, GROW])

    def blamed(*words):
        return [row.split()[0] for row in leaked_rows(*words)]

    assert blamed() == ["pool_get", "save"]
    for way in "pool_get", "^pool_*t$", "pool.c", "pool", "/src/pool/":
        assert blamed("--wrapper", way) == ["load", "save"]
    assert blamed("--wrapper", "pool_get", "--wrapper", "load") == ["main", "save"]
    assert blamed("--own", "libdb") == ["pool_get", "db_grow"]
    assert blamed("--wrapper", "db_grow", "--own", "libdb") == ["pool_get", "db_open"]
    assert "--own libbd matches no function" in text("--own", "libbd")
    assert Process(PRINT, "rec.zst", "--own", "").wait() == 2


def test_brief_stacks_fold_the_frames_of_libraries():
    inside = [f"db_step{number} ./db.c:{number} /usr/lib/libdb.so.1" for number in range(10, 30)]
    saved([MAIN, *inside[:5], LOAD, OPEN, *inside, GROW])
    assert text().split("Top stack")[1].splitlines()[1:7] == [
        "    db_grow (db.c:6)", "    20 library frames in libdb.so.1", "    db_open (db.c:5)", "    load (app.c:10)",
        "    5 library frames in libdb.so.1", "    main (app.c:3)"]
    assert "db_step17" in text("-s", "1")


SOURCE = "#include <stdlib.h>\nvoid *kept;\nint main(void)\n{\n\tkept = malloc(900); /* \x1b[2J */\n}\n"


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("change", ["edit", "edit and keep the time", "edit and build", "remove"])
def test_source_is_quoted_only_while_it_is_what_was_compiled(change, build_id):
    source, command = Path("a.c"), ["cc", "-g", "a.c", f"-Wl,--build-id={build_id}"]
    source.write_text(SOURCE)
    run(*command)
    record("./a.out").succeeds()
    assert text().count("| kept = malloc(900); /* \\x1b[2J */\n") == 1
    assert "| kept" not in text("--source=0")
    shutil.copy2(source, "old.c")
    source.write_text(SOURCE.replace("900", "901"))
    if change == "edit and keep the time":
        shutil.copystat("old.c", source)
    elif change == "edit and build":
        run(*command)
    elif change == "remove":
        source.unlink()
    assert "| kept" not in text()


@needs("dpkg", "sqlite3")
def test_rows_without_names_say_which_package_has_them():
    library = next(path for path in run("dpkg", "-L", "libsqlite3-0").split() if path.endswith(".so.0"))
    saved([("", ":0", library)])
    assert "libsqlite3-0-dbgsym" in text()
    saved([("", ":0", "/usr/bin/../.." + library)])
    assert "libsqlite3-0-dbgsym" in text()
    saved([MAIN, ("", ":0", library)])
    assert "Names:" not in text()


@pytest.mark.parametrize("old, new, changes", [
    ({10: 100, 11: 200}, {10: 700, 11: 100, 12: 200}, {10: 700}),
    ({10: 100, 12: 200}, {15: 100, 16: 700, 18: 200}, {16: 700}),
    ({10: 100, 11: 200}, {10: 100, 11: 200, 12: 700}, {12: 700}),
    ({10: 100, 14: 200, 15: 300}, {20: 100, 24: 250, 25: 300, 30: 700}, {24: 50, 30: 700}),
    ({10: 100, 12: 200, 14: 300}, {10: 100, 13: 300}, {12: -200}),
    ({10: 100, 11: 200, 12: 300}, {10: 100, 11: 300}, {0: -200}),
])
def test_a_diff_keeps_lines_when_allocations_are_added_or_removed(old, new, changes):
    for name, sizes in ("old.zst", old), ("rec.zst", new):
        recording = Recording()
        for line, size in sizes.items():
            recording.allocate(recording.kind(size, MAIN, f"load /src/app.c:{line} /src/app"))
        recording.save(name)
    assert {site["line"]: site["leaked_bytes"] for site in report("--diff", "old.zst")["sites"]} == changes


def test_a_diff_of_one_build_pairs_no_different_lines():
    Path("a.c").write_text("#include <stdlib.h>\nvoid *kept;\nint main(int count) {\n"
                           "if (count == 1) kept = malloc(50);\nelse kept = malloc(50);\n}\n")
    run("cc", "-g", "-Wl,--build-id", "a.c")
    record("./a.out", name="old").succeeds()
    record("./a.out", "other").succeeds()
    assert {site["line"]: site["leaked_bytes"] for site in report("--diff", "old.zst")["sites"]} == {4: -50, 5: 50}


def test_a_mapping_after_the_window_does_not_hide_that_lines_are_missing():
    lines = ["v 10400 3", "#format 1", "X app", "s 8 /opt/app", "s 4 work", "s 6 mapper", "s 8 mapper.c",
             "i 1000 1 2", "i 2000 1 3 4 7", "t 1 0", "t 2 0", "a 186a0 1", "+ 0", "c a", "#mark end",
             "#map 1000 2", "c 14", "#end exit 0", "c 14", ""]
    Path("rec.txt").write_text("\n".join(lines))
    assert "app has no source lines" in text("--to", "end", file="rec.txt")
