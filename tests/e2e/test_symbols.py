"""Frames get their names, lines and inlined callers, however the program was built and wherever its debug data is."""
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from frames import FULL, NAME_ONLY, Frames, build_id_path, library, move_debug_data, recorded_site, site
from harness import PROGRAMS, build, needs, needs_root, record, report, run, text_of


def built_with(compiler, flags):
    return pytest.param(compiler, flags.split(), marks=needs(compiler), id=f"{compiler} {flags}")


@pytest.mark.parametrize("compiler, flags", [
    built_with("gcc", "-gdwarf-5"),
    built_with("gcc", "-gdwarf-4 -no-pie"),
    built_with("gcc", "-gdwarf-2 -O0"),
    built_with("gcc", "-gdwarf64 -ffunction-sections -Wl,--gc-sections"),
    built_with("gcc", "-flto"),
    built_with("gcc", "-gdwarf-5 -gsplit-dwarf"),
    built_with("gcc", "-gdwarf-4 -gsplit-dwarf"),
    built_with("clang", "-gdwarf-5 -ffunction-sections"),
    built_with("clang", "-gdwarf-4"),
    built_with("clang", "-gdwarf-5 -gsplit-dwarf"),
])
def test_kinds_of_dwarf(compiler, flags):
    run(compiler, "-O2", "-g", *flags, "-c", PROGRAMS / "named_main.c", PROGRAMS / "named_library.c")
    run(compiler, "-O2", "-g", *flags, "named_main.o", "named_library.o", "-o", "program")
    record("./program").succeeds()
    assert site() == FULL


@needs("clang")
@pytest.mark.parametrize("flags", [[], ["-gsplit-dwarf"]], ids=["whole", "split"])
def test_unit_with_more_strings_than_two_bytes_can_number(flags):
    variables = "".join(f"int v{number} = 1;\n" for number in range(66_000))
    Path("large.c").write_text(f'#include "{PROGRAMS / "named_library.c"}"\n{variables}')
    run("clang", "-O2", "-gdwarf-5", *flags, "-c", PROGRAMS / "named_main.c", "large.c")
    run("clang", "named_main.o", "large.o", "-o", "program")
    record("./program").succeeds()
    assert site() == FULL


@needs("dwp")
def test_package_of_split_dwarf():
    path = library("-gdwarf-4", "-gsplit-dwarf")
    [dwo] = Path().glob("*.dwo")
    run("dwp", dwo, "-o", f"{path}.dwp")
    dwo.unlink()
    assert recorded_site(path) == FULL


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(method):
    path = library()
    if method not in run("objcopy", "--help"):
        pytest.skip(f"objcopy lacks {method}")
    run("objcopy", f"--compress-debug-sections={method}", path)
    assert recorded_site(path) == FULL


@needs("dwz")
def test_dwz_with_and_without_its_shared_file():
    path = library()
    run("dwz", "-m", "shared.debug", path, shutil.copy(path, "twin.so"))
    assert recorded_site(path) == FULL
    Path("shared.debug").unlink()
    assert recorded_site(path)[-1] == FULL[-1]
    assert "dwz file" in text_of()


def test_symbol_table_alone_and_no_borrowed_name():
    path = library("-g0")
    assert recorded_site(path) == NAME_ONLY
    run("strip", path)
    assert recorded_site(path) == []
    assert list(Frames().stack())[1].frames == [("entry", "", 0)]


def test_debug_file_by_build_id():
    path = library()
    move_debug_data(path, build_id_path("debug", path))
    assert recorded_site(path, flags=["--debug-paths", "nowhere:debug"]) == FULL


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("debug_file", ["a folder/lib named.debug", "a folder/.debug/lib named.debug"])
def test_debuglink_in_paths_with_spaces(debug_file, build_id):
    path = library(f"-Wl,--build-id={build_id}", output="a folder/lib named.so")
    move_debug_data(path, debug_file, link=True)
    Path("link.so").symlink_to(path)
    assert recorded_site("./link.so") == FULL


def test_debug_file_with_the_wrong_build_id_is_not_used():
    path = library()
    run("strip", path)
    move_debug_data(library("-DOUTER=wrong", output="other.so"), build_id_path("debug", path))
    assert recorded_site(path, flags=["--debug-paths", "debug"]) == []
    assert "wrong build id" in text_of()


def test_debug_file_with_the_wrong_checksum_is_not_used():
    path = library("-Wl,--build-id=none")
    move_debug_data(path, "named.debug", link=True)
    move_debug_data(library("-DOUTER=wrong", "-Wl,--build-id=none", output="other.so"), "named.debug")
    assert recorded_site(path) == []
    assert "wrong checksum" in text_of()


def test_binary_is_not_blamed_for_a_missing_debug_file_of_its_name():
    path = library()
    move_debug_data(path, f"elsewhere/{path.name}", link=True)
    assert recorded_site(path) == []
    assert "was not used" not in text_of()
    Path("elsewhere").rename(".debug")
    assert recorded_site(path) == FULL


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("command", ["rm libnamed.so", "mv other.so libnamed.so"])
@pytest.mark.parametrize("flags", [["-DALLOCATE_WHEN_LOADED"], pytest.param([], marks=needs_root)],
                         ids=["seen before", "seen only afterwards"])
def test_library_deleted_or_replaced_after_loading(flags, command, build_id):
    library("-DOUTER=wrong", f"-Wl,--build-id={build_id}", output="other.so")
    assert recorded_site(library(f"-Wl,--build-id={build_id}", *flags), command) == FULL


def section_span(path, name):
    fields = re.search(rf"{name} +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", path))
    return int(fields[1], 16), int(fields[2], 16)


@pytest.mark.parametrize("flags", [[], ["-gz=zlib"]], ids=["plain", "compressed"])
@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line"])
def test_corrupt_debug_data_costs_only_names(section, flags):
    path = library(*flags)
    offset, size = section_span(path, section)
    with path.open("r+b") as file:
        file.seek(offset + 12)
        file.write(random.Random(1).randbytes(size - 12))
    assert recorded_site(path)[-1][0] == "outer"
    assert any(frame[:2] == ("main", "named_loader.c") for address in Frames().stack() for frame in address.frames)
    assert report()["complete"]
    assert "damaged" in text_of()


def test_libc_frames_have_their_public_names_and_right_files():
    libc = run("cc", "-print-file-name=libc.so.6").strip()
    if not build_id_path("/usr/lib/debug", libc).exists():
        pytest.skip("needs libc6-dbg")
    recorded_site(library())
    places = {frame[:2] for address in Frames().addresses for frame in address.frames}
    assert ("__libc_start_call_main", "libc_start_call_main.h") in places
    assert ("strdup", "strdup.c") in places


@needs("rustc")
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust(flags):
    run("rustc", "-g", "-O", *flags, PROGRAMS / "named_rust.rs")
    record("./named_rust").succeeds()
    frames = [frame for address in Frames().stack() for frame in address.frames]
    assert ("named_rust::store::fill", "named_rust.rs", 5) in frames
    assert "std::rt::lang_start_internal" in [name for name, _, _ in frames]
    assert not [name for name, _, _ in frames if re.search(r"^_R|^_ZN|::h[0-9a-f]{16}|\$LT\$", name)]


def addr2line(program, offsets):
    text = subprocess.run(["addr2line", "-afiCe", program], input="".join(f"{offset:x}\n" for offset in offsets),
                          capture_output=True, text=True, check=True).stdout
    for block in re.split(r"^0x.*\n", text, flags=re.M)[1:]:
        lines = block.splitlines()
        yield [(name.split(" [clone")[0], int(re.search(r":(\d*)[^:]*$", place)[1] or 0))
               for name, place in zip(lines[::2], lines[1::2])]


def frames_that_agree(ours, theirs):
    """A function local to its file has no linkage name in GCC's DWARF. addr2line then prints the enclosing symbol
    for the innermost frame, even an inlined one, and the bare name for any other. We give the symbol to the
    outermost frame, to which it belongs."""
    if len(ours) != len(theirs):
        return 0
    symbol = ours[-1][0]
    agreeing = 0
    for depth, ((name, _, line), (their_name, their_line)) in enumerate(zip(ours, theirs)):
        borrowed = depth == 0 and their_name == symbol and "::" not in name.split("<")[0]
        bare = depth == len(ours) - 1 and their_name.split("<")[0] in symbol and "::" not in their_name.split("<")[0]
        agreeing += line == their_line and (name == their_name or borrowed or bare)
    return agreeing


@needs("addr2line")
def test_names_and_lines_agree_with_addr2line():
    program = build("word_index.cpp")
    record(program).succeeds()
    ours = [address for address in Frames().addresses if address.module == str(program)]
    theirs = addr2line(program, [address.offset for address in ours])
    total = sum(max(len(address.frames), 1) for address in ours)
    agreeing = sum(frames_that_agree(address.frames, frames) for address, frames in zip(ours, theirs))
    assert total > 200
    assert agreeing >= 0.99 * total


@needs("xz")
def test_mini_debug_info_whole_and_damaged():
    path = library("-g0")
    run("objcopy", "--only-keep-debug", path, "mini")
    run("strip", "--strip-symbol=entry", "mini")
    run("xz", "mini")
    run("strip", path)
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", path)
    assert recorded_site(path) == NAME_ONLY
    assert list(Frames().stack())[1].frames == [("entry", "", 0)]
    Path("mini.xz").write_bytes(Path("mini.xz").read_bytes()[:-40])
    run("objcopy", "--update-section", ".gnu_debugdata=mini.xz", path)
    assert recorded_site(path) == []
    assert ".gnu_debugdata is damaged" in text_of()
