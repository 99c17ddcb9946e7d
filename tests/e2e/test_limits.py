"""Small files that unpack to too much are refused under a memory cap, and the largest real ones are read."""
import base64
import json
import re
import resource
import struct
import zlib
from pathlib import Path

import pytest

import harness as h

pytestmark = [h.needs("zstd"), pytest.mark.unsanitized("ASan needs more room")]

MIB = 1 << 20
HEAD = b"v 10400 3\n#format 1\nX a\nI 1000 100\ns 1 f\ni 10 1 1\n"
PRINT, INTERPRET, REPLAY, GRAPH = (h.PRINT,), (h.HEAPTRACK, "-i"), (h.REPLAY,), (h.GRAPH, "stats")


def frame(contents):
    Path("plain").write_bytes(contents)
    h.run("zstd", "-qf", "plain", "-o", "packed")
    return Path("packed").read_bytes()


def skippable(magic, payload):
    return struct.pack("<II", magic, len(payload)) + payload


def read(command, contents, cap_mib=256):
    """The limit on processor time stands for "quickly", and holds on a busy machine too."""
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (cap_mib * MIB, cap_mib * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    Path("input").write_bytes(contents)
    return h.Process(*command, "input", preexec_fn=confine)


def expect_refusal(command, contents, cause, **options):
    reader = read(command, contents, **options)
    assert (reader.wait(), cause in reader.err, len(reader.err) < 300) == (1, True, True), reader.err


def stack(depth):
    return b"".join(b"t 1 %x\n" % parent for parent in range(depth)) + b"a 10 %x\n+ 0\nc 1\n" % depth


@pytest.mark.parametrize("command", [PRINT, INTERPRET, REPLAY], ids=["print", "interpret", "replay"])
def test_a_line_of_64_gib(command):
    expect_refusal(command, frame(HEAD) + frame(b"s" * (16 * MIB)) * 4096, "16 MiB")


@pytest.mark.parametrize("command", [PRINT, REPLAY], ids=["print", "replay"])
def test_a_frame_that_claims_4_gib(command):
    expect_refusal(command, frame(HEAD) + struct.pack("<III", 0x184D2A5A, 0xFFFFFFF0, 0), "1 GiB")


def test_a_zstd_window_of_2_gib():
    expect_refusal(PRINT, b"\x28\xb5\x2f\xfd\x00\xa8" + bytes(16), "too much memory")


def test_the_deepest_stack():
    assert "calls to allocation functions: 1 " in read(PRINT, frame(HEAD + stack(65535))).succeeds().out
    expect_refusal(PRINT, frame(HEAD + stack(65536)), "more than 65,535 frames")


def test_inlined_frames_cannot_multiply_a_stack():
    expect_refusal(PRINT, frame(HEAD + b"i 20 1" + b" 1 1 1" * 5000 + b"\n"), "more than 4,096 inlined frames")
    wide = b"i 20 1" + b" 1 1 1" * 4000 + b"\n"
    expect_refusal(PRINT, frame(HEAD + wide + b"t 2 0\n" * 70000), "2^28 records of one type")


@pytest.mark.parametrize("note_bytes", [1, MIB])
def test_endless_notes(note_bytes):
    notes = (b"#note " + b"n" * note_bytes + b"\n") * (1 + MIB // (note_bytes + 7))
    expect_refusal(PRINT, frame(HEAD) + frame(notes) * 1000, "65,535 notes of 64 MiB")


def test_long_marks_are_cut():
    filler = frame(b"m" * MIB + b"\n")
    marks = b"".join(frame(b"#mark %d" % number) + filler for number in range(40))
    reader = read((h.PRINT, "--json"), frame(HEAD + stack(1)) + marks).succeeds()
    assert f'"39{"m" * 4094}"' in reader.out


def test_events_take_no_memory():
    events = frame(b"+ 0\n- 0\n" * MIB) * 40
    assert f"functions: {40 * MIB + 1} " in read(PRINT, frame(HEAD + stack(1)) + events).succeeds().out


def test_a_forked_childs_sizes_take_no_memory_once_they_are_freed():
    ticks, each = 200, 10000
    frames = [frame(HEAD + stack(1) + b"#older 0 0 0\n")]
    for tick in range(ticks):
        ids = range(1 + tick * each, 1 + (tick + 1) * each)
        frames.append(frame(b"".join(b"a %x 1\n" % i for i in ids) + b"".join(b"+ %x\n" % i for i in ids)
                            + b"c %x\n" % (10 * tick + 10) + b"".join(b"- %x\n" % i for i in ids) + b"#forget\n"))
    assert f"functions: {ticks * each + 1} " in read(PRINT, b"".join(frames), cap_mib=64).succeeds().out


def test_too_many_suppressions():
    expect_refusal((h.PRINT, h.HERE / "samples/format-1.zst", "--suppressions"), b"leak:a\n" * MIB, "1 MiB")


def test_a_ruby_dump_with_a_line_of_64_gib():
    expect_refusal(GRAPH, frame(b'{"') + frame(b"a" * (16 * MIB)) * 4096, "a line of more than", cap_mib=2048)


def test_a_ruby_dump_of_junk():
    expect_refusal(GRAPH, frame(b'{"\n' * MIB) * 1000, "100,000 lines in a row")


def test_a_graph_that_claims_400_million_blocks():
    tables = b"heaptrack-graph\n\1\0\0\0\0\1\0\0\0\0\0"
    expect_refusal(GRAPH, frame(tables + b"\x80\x88\xde\xbe\x01\0") + frame(bytes(16 * MIB)) * 4096, "damaged")


def test_a_core_that_claims_4_billion_segments():
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 4, 62, 1, 0, 128, 64, 0, 64, 56, 0xFFFF, 64, 1, 0)
    expect_refusal(GRAPH, header + bytes(44) + b"\xff" * 4 + bytes(16), "segments")


def test_a_replay_that_outgrows_a_memory_cap():
    index = skippable(0x184D2A5A, struct.pack("<I", 0) + frame(b"c 1 0 0\n"))
    expect_refusal(REPLAY, frame(HEAD) + (skippable(0x184D2A5B, b"\1" + frame(b"\x10" * MIB)) + index) * 4096,
                   "out of memory")


NAMES, STACKS = 40_000, 50


def many_thread_names():
    """Each name allocates 16 bytes from every stack and frees them, and the last also keeps 1 MiB."""
    chunks = [HEAD + b"".join(b"t 1 %x\n" % parent for parent in range(STACKS))]
    for name in range(NAMES):
        chunks.append(b"s 9 job-%05d\n" % name)
        for stack in range(STACKS):
            info = name * STACKS + stack
            chunks.append(b"a 10 %x %x\n+ %x\n- %x\n" % (stack + 1, name + 2, info, info))
        if name % 1000 == 999:
            chunks.append(b"c %x\n#forget\n" % name)
    chunks.append(b"a %x 1 %x\n+ %x\nc %x\n#end exit 0\n" % (MIB, NAMES + 1, NAMES * STACKS, NAMES))
    return b"".join(chunks)


def allocated_by_thread(page):
    """Also returns all the page's data as text."""
    text = re.search(r'<script id="data"[^>]*>(.*?)</script>', Path(page).read_text(), re.S)[1]
    text = text if text.startswith("{") else zlib.decompress(base64.b64decode(text)).decode()
    data = json.loads(text)
    threads = data["accounts"]["threads"] + [0] * data["accounts"]["count"]
    allocated = dict.fromkeys(data["threads"], 0)
    for changes in data["processes"][0]["slices"]:
        account = -1
        for step, size in zip(changes["steps"], changes["allocated"]):
            account += step
            allocated[data["threads"][threads[account]]] += size
    return allocated, text


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_page_of_many_thread_names_with_many_stacks_takes_little_memory(is_piped):
    command = f"cat $0 | {h.PRINT} --html page.html" if is_piped else f"{h.PRINT} --html page.html $0"
    read(("sh", "-c", command), many_thread_names(), cap_mib=300).succeeds()
    allocated, text = allocated_by_thread("page.html")
    assert "Of 40,000 thread names, all but 1,000 are one row." in text
    assert ("some of the names that allocated most" in text) == is_piped
    assert sum(allocated.values()) == NAMES * STACKS * 16 + MIB
    assert allocated.pop(f"job-{NAMES - 1}", None) == (None if is_piped else STACKS * 16 + MIB)
    assert {size for name, size in allocated.items() if name.startswith("job")} == {STACKS * 16}
