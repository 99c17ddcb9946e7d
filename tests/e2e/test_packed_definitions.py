"""The binary copy of traces and allocation infos gives the same answers as their text, whatever happens to the file."""
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

import harness as h
import rotating

PACKED_MAGIC, UNKNOWN_MAGIC = 0x184D2A5C, 0x184D2A5F
WORK = "hold 3 100\nwander 1500\nhold 5 3000\nrelease 2\n"


class Packed(NamedTuple):
    """Offsets of the skippable frame, of its text, and of the end of that."""
    start: int
    text: int
    end: int


def zstd(*flags, contents):
    return subprocess.run(["zstd", "-cq", *flags], input=contents, capture_output=True, check=True).stdout


def find_packed(contents):
    found, start = [], -1
    while (start := contents.find(struct.pack("<I", PACKED_MAGIC), start + 1)) >= 0:
        if contents[start + 16:start + 20] == b"\x28\xb5\x2f\xfd":
            length, text_length = struct.unpack_from("<II", contents, start + 4)
            found.append(Packed(start, start + 8 + length, start + 8 + length + text_length))
    return found


def packed_frames(numbers, text_frame):
    # A zstd frame ends with the same kind of checksum.
    payload = struct.pack("<I", len(text_frame)) + zstd(contents=text_frame)[-4:]
    payload += zstd(f"--stream-size={len(numbers)}", contents=numbers)
    return struct.pack("<II", PACKED_MAGIC, len(payload)) + payload + text_frame


def numbers_of(contents, packed):
    return zstd("-d", contents=contents[packed.start + 16:packed.text])


def without_text(contents):
    for packed in reversed(find_packed(contents)):
        blank = packed_frames(numbers_of(contents, packed), zstd(contents=b"not a record\n"))
        contents = contents[:packed.start] + blank + contents[packed.end:]
    return contents


def without_copies(contents):
    for packed in find_packed(contents):
        contents = contents[:packed.start] + struct.pack("<I", UNKNOWN_MAGIC) + contents[packed.start + 4:]
    return contents


def answer(contents, *flags):
    Path("read.zst").write_bytes(contents)
    reader = h.Process(h.PRINT, "read.zst", *(flags or ["--json"]))
    return reader.wait(), reader.out, reader.err


def record(*flags):
    Path("work").write_text(WORK)
    with open("work") as work:
        h.record(h.build("obedient.c"), flags=flags, stdin=work).succeeds()
    contents = Path("rec.zst").read_bytes()
    assert find_packed(contents)
    return contents


@pytest.mark.parametrize("flags", [[], ["--sample=16"]])
def test_the_copy_alone_gives_the_answers_of_the_text(flags):
    contents = record(*flags)
    alone, text = without_text(contents), without_copies(contents)
    Path("rules").write_text("leak:^malloc$\n")
    for words in ["--json"], ["-F", "-"], ["--threads", "--print-suppressions", "--suppressions", "rules"]:
        expected = answer(text, *words)
        assert expected[0] == 0 and answer(alone, *words) == expected
    assert "an unknown record" in answer(alone, "--no-index")[2]
    from_pipe = subprocess.run([h.PRINT, "-F", "-", "-"], input=alone, capture_output=True, check=True)
    assert from_pipe.stdout.decode() == answer(text, "-F", "-")[1]


def test_a_cut_or_damaged_file_reads_as_it_does_without_the_copy():
    contents = record()
    text, (start, middle, end) = without_copies(contents), find_packed(contents)[-1]
    for length in start + 5, start + 12, middle - 1, middle, middle + 9, (middle + end) // 2, end - 1, end:
        assert answer(contents[:length]) == answer(text[:length])
    for at in start + 8, start + 12, start + 21, middle - 9, middle - 1, (middle + end) // 2, end - 1:
        damaged = [file[:at] + bytes([file[at] ^ 0x10]) + file[at + 1:] for file in (contents, text)]
        found = answer(damaged[0])
        assert found == answer(damaged[1]) and (found[0] == 0) == (at < middle)


def test_a_copy_that_is_not_sound_gives_way_to_the_text():
    head = zstd(contents=b"v 10400 3\n#format 1\ns 3 app\ns 4 main\ni 10 1 2\n")
    text = zstd(contents=b"t 1 0\na 7 1 0\n")
    events = zstd(contents=b"+ 0\nc 1\n#end exit 0\n")

    def leaked(counts=(1, 1, 1), **changes):
        columns = {"addresses": [2], "parents": [], "sizes": [9], "traces": [2], "threads": [0], "entries": [1],
                   "samplings": [0], **changes}
        numbers = bytes(counts) + b"".join(bytes([len(column), *column]) for column in columns.values())
        Path("rec.zst").write_bytes(head + packed_frames(numbers, text) + events)
        totals = h.report()["totals"]
        return totals["leaked_bytes"]

    assert leaked() == 9
    for counts in (2, 1, 1), (1, 2, 1), (1, 1, 2), (1, 0xff, 0xff, 0xff, 0xff, 0x7f, 1):
        assert leaked(counts) == 7
    for fault in ({"addresses": [4]}, {"addresses": [3]}, {"addresses": [3], "parents": [0]}, {"addresses": [0x80]},
                  {"addresses": [3], "parents": [2]}, {"sizes": [0xff] * 8 + [1]}, {"traces": [4]}, {"traces": [1]},
                  {"threads": [3]}, {"entries": [6]}, {"samplings": [1]}):
        assert leaked(**fault) == 7, fault


def test_each_part_has_copies_of_its_own():
    service = rotating.Service("--rotate", "1h")
    service.do_and_see("wander 1500")
    service.skip(rotating.HOUR)
    service.await_part(2)
    service.do("wander 1500")
    service.end()
    expected = h.run(h.PRINT, "app", "-F", "-", "--no-index")
    files = rotating.parts()
    assert sum(bool(find_packed(file.read_bytes())) for file in files) >= 2
    for file in files:
        file.write_bytes(without_text(file.read_bytes()))
    assert h.run(h.PRINT, "app", "-F", "-") == expected


def test_naming_a_raw_recording_leaves_the_copies_out():
    record("--raw")
    before = h.report()
    h.run(h.HEAPTRACK, "--interpret", "rec.zst")
    assert not find_packed(Path("rec.zst").read_bytes())
    assert h.report()["threads"] == before["threads"]
    h.expect_cost("leaked", hold=15100)


def test_a_kept_recording_of_1024_stacks_still_reads_the_same():
    shutil.copy(h.HERE / "samples/packed-1.zst", "rec.zst")
    h.expect_cost("leaked", branch=1024 * 16)
    contents = Path("rec.zst").read_bytes()
    assert find_packed(contents) and answer(without_text(contents)) == answer(contents, "--json", "--no-index")


@h.needs(h.KDE_PRINT)
def test_kde_reads_past_the_copies():
    record()
    h.expect_cost("leaked", reader=h.KDE_PRINT, hold=15100)
