#!/usr/bin/python3
"""Writes seeds/ afresh, with the commands in build/, gdb, ruby and zstd. support.h describes the parts of a seed."""
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MARK = b"\xfe\xfd"
INDEX_MAGIC, REPLAY_MAGIC = 0x184D2A5A, 0x184D2A5B
Seeds = dict[str, bytes]

RUBY = """require 'objspace'
ObjectSpace.trace_object_allocations_start
class Seed; ALL = Array.new(3) { new.tap { _1.instance_variable_set(:@a, { "te\\"xt" => [1.5, :b] }) } }; end
[Seed, Seed.singleton_class, Object, Seed::ALL, Seed::ALL.map { a = _1.instance_variable_get(:@a); [_1, a, *a.keys] }]
  .flatten(2).each { puts ObjectSpace.dump(_1).strip }
puts ObjectSpace.dump(Seed::ALL), %({"type":"ROOT", "root":"vm", "references":["#{ObjectSpace.dump(Seed)[/0x\\h+/]}"]})
"""


def run(*command: str | Path, stdin: bytes = b"") -> bytes:
    return subprocess.run(command, input=stdin, capture_output=True, check=True, cwd=WORK,
                          env={"PATH": "/usr/bin:/bin"}).stdout


def decompress(frames: bytes) -> bytes:
    return run("zstd", "-dc", stdin=frames)


def squeeze_zeros(contents: bytes) -> bytes:
    return re.sub(b"\0{16,65535}", lambda zeros: MARK + b"Z" + struct.pack("<H", len(zeros[0])), contents)


def parts_of(recording: bytes) -> Iterator[bytes]:
    for frame in re.finditer(rb"(?s)(?:[\x5a\x5b]\x2a\x4d\x18.{4,8}?)?\x28\xb5\x2f\xfd.*?"
                             rb"(?=[\x5a\x5b]\x2a\x4d\x18|\x28\xb5\x2f\xfd|\Z)", recording):
        letter = {INDEX_MAGIC: b"I", REPLAY_MAGIC: b"P"}.get(struct.unpack_from("<I", frame[0])[0], b"T")
        yield MARK + letter + decompress(frame[0][frame[0].index(b"\x28\xb5\x2f\xfd"):])


def record(*flags: str) -> bytes:
    run(ROOT / "build/bin/heaptrack", *flags, "-o", "seed", "./program")
    return b"".join(parts_of((WORK / "seed.zst").read_bytes()))


def packed_definitions() -> bytes:
    """The collector packs only more definitions than a seed has room for."""
    columns = [[2, 4, 7, 0x85, 0], [2, 1], [16, 0x80, 0x20, 32], [4, 2, 2], [0, 4, 4], [1, 1, 5], [0, 0x80, 8, 24, 0]]
    packed = bytes([1, 4, 3]) + b"".join(bytes([len(column), *column]) for column in columns)
    parts = [b"Tv 10400 3\n#format 1\nX a\ns 1 a\ns 4 main\ns 1 f\ns 1 t\ni 10 1 2\ni 20 1 3\ni 30 1 3 1 5 2 1 6\n",
             b"D" + packed,
             b"Tt 1 0\nt 2 1\nt 3 1\nt 2 3\n#entry 1\na 10 2 0\na 1000 3 4 18 400\n#entry 5\na 20 4 4\n",
             b"Ic 1 1030 1030\n= 0 1 0 0\n= 1 1 0 0\n= 1 1 0 0\n", b"T+ 0\n+ 1\n+ 2\nc 1\n"]
    return b"".join(MARK + part for part in parts)


def core() -> bytes:
    """Without code, large read-only data and the description of registers for gdb."""
    run("gdb", "-batch", "-ex", "run", "-ex", "gcore core", "--args", "./program", "stop")
    contents = bytearray((WORK / "core").read_bytes())
    table, = struct.unpack_from("<Q", contents, 32)
    for at in range(table, table + 56 * struct.unpack_from("<H", contents, 56)[0], 56):
        kind, flags, _, _, _, stored = struct.unpack_from("<IIQQQQ", contents, at)
        if kind == 1 and (flags & 1 or stored > (1 << 20 if flags & 2 else 1 << 16)):
            struct.pack_into("<Q", contents, at + 32, 4096 * (not flags & 1))
    packed = bytearray(contents[:table + 56 * struct.unpack_from("<H", contents, 56)[0]])
    for at in range(table, len(packed), 56):
        offset, _, _, stored = struct.unpack_from("<QQQQ", contents, at + 8)
        struct.pack_into("<Q", packed, at + 8, len(packed))
        packed += re.sub(b"(?s)<\\?xml.*</target>", lambda text: bytes(len(text[0])), contents[offset:offset + stored])
    return squeeze_zeros(bytes(packed))


def wire(through_fifo: bool = False) -> bytes:
    """Operations are numbered as in common/protocol/wire.h."""
    def record(op: int, value: int, *words: int, text: bytes = b"") -> bytes:
        payload = struct.pack(f"<{len(words)}Q", *words) + text + bytes(-len(text) % 8)
        return struct.pack("<Q", value << 16 | len(payload) // 8 << 5 | op) + payload

    def step(action: int, *records: bytes) -> bytes:
        words = b"".join(records)
        if through_fifo:
            piece = struct.pack("<II", len(words) // 8, action & 135) + words
            count = len(piece) // 8
            # The first piece is seen through the window before its packet comes.
            in_batch = count * (records[0][0] & 31 == 16)
            window = bytes([1, 1 + count]) + struct.pack("<Q", count) + piece if in_batch else b""
            return window + bytes([action & 56, 7 + count]) + struct.pack("<7Q", count, 0, in_batch, 0, 0, 0, 0) + piece
        return bytes([action, len(words) // 8]) + words

    return b"".join([
        step(0, record(16, 1, text=b"main".ljust(24, b"\0")),
             record(17, 0, 0x1000, 0x9000, 0x1000, text=bytes(64) + b"/program"),
             record(14, 1), record(0, 0x100, 24 << 17, 0x1100, 0x1200), record(1, 0x200, 900 << 17 | 1, 0x1300)),
        step(1 | 8 | 16, record(14, 2), record(16, 1, text=b"worker".ljust(24, b"\0")), record(7, 0x100),
             record(9, 0x200), record(4, 0x300, 5000 << 17, 0x1400, 1), record(8, 0x300), record(9, 0x300),
             record(10, 1)),
        step(8 | 32, record(14, 3), record(5, 0x10000, 8192 << 17 | 1), record(12, 0x10000, 4096),
             record(6, 0x20000, 8192 << 17), record(11, 0x20000, 4096), record(13, 0x11000, 4096)),
        step(128 | 8, record(22, 0, text=b"mark"), record(22, 1, text=b"note"), record(22, 3, text=b"leak:program"),
             record(19, 1), record(19, 0), record(18, 0x1000), record(2, 0x400, 64 << 17 | 6 << 11, 0x1100)),
        step(16, record(0, 0x500, 8 << 17, 0x1100), record(30, 0), record(31, 0x600, 8 << 25)),
        step(0, record(20, 0), record(15, 0)),
    ])


def compile_program(*flags: str) -> bytes:
    run("cc", "-O2", "-g", "-pthread", f"-I{ROOT}", f"-ffile-prefix-map={ROOT}=.", f"-ffile-prefix-map={WORK}=.",
        HERE / "seed_program.c", *flags, "-o", "program")
    return squeeze_zeros((WORK / "program").read_bytes())


def unwind_tables() -> bytes:
    """Those of the latest program, from their header on."""
    run("objcopy", "-O", "binary", "-j", ".eh_frame_hdr", "-j", ".eh_frame", "program", "tables")
    return (WORK / "tables").read_bytes()


def make_seeds() -> Seeds:
    seeds = {"symbols/dwarf-4": compile_program("-gdwarf-4"), "symbols/compressed": compile_program("-gz"),
             "symbols/dwarf-5": compile_program(), "program/script": b"#! /bin/sh -e\n"}
    seeds["program/dynamic"] = compile_program("-s")
    compile_program()
    seeds["unwind/program"] = unwind_tables()
    seeds["recording/exact"] = b"\0" + record("--graph", "seed.graph")
    seeds["graph-file/recorded"] = b"\0" + decompress((WORK / "seed.graph").read_bytes())
    seeds["recording/sampled"] = b"\1" + record("--sample=64")
    seeds["recording/packed"] = b"\1" + packed_definitions()
    seeds["recording/kde"] = (b"\3v 10400 3\nX a\nI 1000 100\ns 1 a\ns 3 a.c\ns 4 main\ni 10 1 3 2 5 1 2 6\nt 1 0\n"
                              b"a 20 1\nA\nS 6 leak:b\n+ 0\n- 0\n+ 0\nR 10\nc a\n\n# strings: 3\n# ips: 1\n")
    seeds["interpret/raw"] = record("--raw")
    seeds["replay/threads"] = record("--replayable", "--raw")
    seeds["core/threads"] = b"\0" + core()
    seeds["ruby-dump/traced"] = b"\0" + run("ruby", "-e", RUBY)
    run(ROOT / "build/bin/heaptrack-graph", "export", "-", "-o", "ruby.graph", stdin=seeds["ruby-dump/traced"][1:])
    seeds["graph-file/ruby"] = b"\6" + decompress((WORK / "ruby.graph").read_bytes())
    seeds["wire/exact"], seeds["wire/sampled"] = b"\0" + wire(), b"\1" + wire()
    seeds["wire/fifo"] = b"\2" + wire(through_fifo=True)
    seeds["suppressions/forms"] = b"\xef\xbb\xbf# note\r\nleak:^std::*alloc$ # why\n leak : {lambda()#1}\n\0std::alloc"
    return seeds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        WORK = Path(folder)
        made = make_seeds()
    for name, seed in made.items():
        (HERE / "seeds" / name).parent.mkdir(parents=True, exist_ok=True)
        (HERE / "seeds" / name).write_bytes(seed)
