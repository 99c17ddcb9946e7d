"""The names in a recording, read from its text, and a library whose names are known."""
import re
from collections import namedtuple
from pathlib import Path

from harness import PROGRAMS, build, record, run, text_of

Address = namedtuple("Address", "module offset frames")

LIBRARY_LINES = (PROGRAMS / "named_library.c").read_text().splitlines()
FULL = [(name, "named_library.c", next(n for n, line in enumerate(LIBRARY_LINES, 1) if line.endswith(f"// in {name}")))
        for name in ("inner", "middle", "outer")]
NAME_ONLY = [("outer", "", 0)]


class Frames:
    def __init__(self, file="rec.zst"):
        self.addresses, self.kinds = [], []
        strings, biases, nodes = [""], {}, [None]
        for line in text_of(file).splitlines():
            kind, *fields = line.split(" ")
            if kind == "s":
                strings.append(line.split(" ", 2)[2])
            elif kind == "#module":
                biases[int(fields[0], 16)] = int(fields[3], 16)
            elif kind == "i":
                address, module, *rest = (int(field, 16) for field in fields)
                rest += [0, 0] * (len(rest) == 1)
                frames = [(strings[rest[n]], Path(strings[rest[n + 1]]).name, rest[n + 2])
                          for n in range(0, len(rest), 3)]
                self.addresses.append(Address(strings[module], address - biases.get(module, 0), frames))
            elif kind == "t":
                nodes.append((self.addresses[int(fields[0], 16) - 1], nodes[int(fields[1], 16)]))
            elif kind == "a":
                self.kinds.append((int(fields[0], 16), nodes[int(fields[1], 16)]))

    def stack(self, size=4321):
        """The addresses of the one allocation of this size, innermost first."""
        [node] = [node for bytes_, node in self.kinds if bytes_ == size]
        while node:
            address, node = node
            yield address


def site(file="rec.zst"):
    return next(Frames(file).stack()).frames


def library(*flags, output="libnamed.so", **options):
    return build("named_library.c", *flags, output=output, **options)


def recorded_site(path, *loader_words, flags=()):
    loader = Path("named_loader").resolve()
    record(loader if loader.exists() else build("named_loader.c"), path, *loader_words, flags=flags).succeeds()
    return site()


def move_debug_data(path, debug_file, link=False):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", path, debug_file)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] if link else []), path)


def build_id_path(folder, path):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1]
    return Path(folder, ".build-id", build_id[:2], f"{build_id[2:]}.debug")
