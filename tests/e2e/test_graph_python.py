"""Heap graphs know Python's objects: their classes, their true references, and the names that hold them."""
import json
import subprocess
from pathlib import Path

import pytest

import harness as h
import interpreters as i
from graphs import ask, counts

pytestmark = h.needs_root
PROGRAM = h.PROGRAMS / "python_heap.py"
# The layout of these is known in full, so they must not have a reference too many either.
EXACT = {"dict", "list", "tuple", "set", "frozenset", "Reply", "Slotted", "Text", "Row", "Table", "ReferenceType",
         "weakref", "deque"}
# The child's frames and garbage differ. The others report what their C code keeps in other places, or has borrowed.
LEFT_OUT = {"frame", "Garbage", "module", "PyCPointerType"}


def start(*python):
    return h.Process(*python, "-S", PROGRAM, stdin=subprocess.PIPE).ready()


def snapshot(target, name="heap.graph"):
    assert "warning" not in h.Process(h.GRAPH, "snapshot", target.pid, "-o", name).succeeds().err
    return name


def holders(file):
    """What each retains, by its name without the site."""
    return {row["name"].split(" from ")[0]: row["retained_bytes"] for row in ask("retained", file, "-n", 30)["holders"]}


def path_to(file, objects):
    return [step["name"].split(" from ")[0] for step in ask("why", file, objects)["paths"][0]["steps"]]


def expect_named_holders(file):
    retained = holders(file)
    assert 10_300_000 < retained["dict __main__.CACHE"] < 12_500_000
    assert retained["dict Server.registry"] == pytest.approx(4_500_000, abs=20_000)
    assert {"list ['größe']", "bytes [1]", "bytes [-7]", "bytes Garbage.load",
            "bytes (local held in generate)"} <= retained.keys()
    assert any("local pending in main" in name and size > 2_000_000 for name, size in retained.items())
    assert counts(ask("stats", file))["Reply"] == 5002
    *_, cache, reply = path_to(file, "Reply")
    assert cache == "dict __main__.CACHE" and reply.startswith("Reply [")
    assert "uncollected garbage" in path_to(file, "Garbage")[0]


def objects_behind(nodes, node):
    """What it refers to, itself or through plain blocks."""
    found, pending = set(), [node]
    while pending:
        fresh = {int(target["address"], 16) for target in pending.pop()["references"]} - found
        found |= fresh
        pending += [nodes[address] for address in fresh if nodes[address]["type"] != "python"]
    return {address for address in found if nodes[address]["type"] == "python"}


def expect_pythons_own_references(file):
    said = json.loads(Path("referents.json").read_text())
    nodes = {int(row["address"], 16): row for row in ask("list", file, "-n", 0)["objects"]}
    compared, wrong = 0, []
    for address, name, referents in said["objects"]:
        node = nodes.get(address)
        # Static objects are not on the heap, and the child has made a few of its own.
        if not node or not node["class"].endswith(name) or name in LEFT_OUT:
            assert address not in said["zoo"], name
            continue
        found = objects_behind(nodes, node)
        missing = (set(referents) & nodes.keys()) - found - {address}
        # Python leaves out the keys of a dictionary if all are strings.
        extra = {target for target in found - set(referents) if name in EXACT and nodes[target]["class"] != "str"}
        compared += 1
        if missing or extra:
            wrong.append((name, *([nodes[each]["class"] for each in odd] for odd in (missing, extra))))
    assert compared > 12_000 and not wrong


@pytest.mark.parametrize("python", i.PYTHONS)
def test_snapshot(python):
    file = snapshot(start(python))
    expect_named_holders(file)
    expect_pythons_own_references(file)
    assert counts(ask("leaks", file)) == {}


@pytest.mark.parametrize("python", i.PYTHONS)
def test_deque_retains_its_items_despite_a_stale_pointer_to_its_block(python):
    code = """import collections, ctypes
class Backlog(collections.deque): pass
QUEUE, BACKLOG = collections.deque(bytes(2000) for _ in range(1300)), Backlog([bytes(500_000)])
for _ in range(300): QUEUE.popleft()
STALE = ctypes.create_string_buffer(ctypes.string_at(id(QUEUE) + 24, 8), 1000)
print('READY', flush=True); input()"""
    file = snapshot(h.Process(python, "-c", code, stdin=subprocess.PIPE).ready())
    rows = {row["name"]: row["retained_count"] for row in ask("retained", file, "-n", 0)["holders"]}
    assert (rows["collections.deque __main__.QUEUE"], rows["Backlog __main__.BACKLOG"]) == (1001, 2)
    assert path_to(file, "bytes")[-2] == "collections.deque __main__.QUEUE"
    assert "block-536" not in counts(ask("leaks", file))


@pytest.mark.parametrize("is_torn", [False, True])
def test_deque_in_the_middle_of_a_rotation_gets_a_warning(is_torn):
    """A rotation copies items before it moves the deque's ends. An item that is truly there twice is no sign of one."""
    code = f"""import collections, ctypes, os
QUEUE = collections.deque([bytes(100), bytes(200), *[bytes(300)] * 2])
block, _, slot = (ctypes.c_size_t * 3).from_address(id(QUEUE) + 24)
items = (ctypes.c_size_t * 2).from_address(block + 8 + 8 * slot)
items[0] = items[{int(is_torn)}]
print('READY', flush=True); os.read(0, 1); os._exit(0)"""
    target = h.Process(h.PYTHON, "-c", code, stdin=subprocess.PIPE).ready()
    said = h.Process(h.GRAPH, "snapshot", target.pid, "-o", "heap.graph").succeeds().err
    assert ("in the middle of changing a deque" in said) == is_torn


def test_an_extensions_class_with_a_built_in_name_keeps_its_own_layout():
    code = """from ctypes import *
class Spec(Structure): _fields_ = [('name', c_char_p), ('sizes', c_int * 2), ('flags', c_uint), ('slots', c_char_p)]
IMMUTABLE, pythonapi.PyType_FromSpec.restype = 1 << 8, py_object
SPEC = Spec(b'set', (64, 0), IMMUTABLE, bytes(16))
NATIVE = pythonapi.PyType_FromSpec(byref(SPEC))()
CDLL(None).posix_memalign(c_void_p(id(NATIVE) + 16), 16, 70_000)
print('READY', flush=True); input()"""
    file = snapshot(h.Process(h.PYTHON, "-W", "ignore", "-c", code, stdin=subprocess.PIPE).ready())
    held = [row["references"] for row in ask("list", file, "set", "-n", 0)["objects"]]
    assert sum(target["name"].startswith("block-700") for targets in held for target in targets) == 1


def test_leaked_references():
    code = """import ctypes
def leak(value): ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
for size in range(100, 200): leak(bytes(size)), leak([bytearray(size)])
print('READY', flush=True); input()"""
    file = snapshot(h.Process(h.PYTHON, "-c", code, stdin=subprocess.PIPE).ready())
    # Stale pointers hide about eight, and more with some layouts of the address space.
    assert 75 <= counts(ask("leaks", file))["bytes"] <= 100
    assert "a reference count that is too high" in path_to(file, "bytearray")[0]


@h.needs("gcore")
def test_core_file_with_the_debug_allocator():
    target = start(h.PYTHON, "-X", "dev")
    h.run("gcore", "-o", "core", target.pid)
    h.run(h.GRAPH, "export", f"core.{target.pid}", "-o", "heap.graph")
    expect_named_holders("heap.graph")
    expect_pythons_own_references("heap.graph")


@pytest.mark.parametrize("flags", [[], ["--python-objects"]])
def test_recording(flags):
    h.record(h.PYTHON, PROGRAM, flags=["--graph", "heap.graph", *flags]).succeeds()
    expect_named_holders("heap.graph")
    line = PROGRAM.read_text().splitlines().index('        self.body = "y" * 2000 + str(number)') + 1
    assert counts(ask("stats", "heap.graph", "str", "--by", "site"))[f"python_heap.py:{line} (Reply.__init__)"] >= 5000
    assert ask("leaks", "heap.graph")["lost_bytes"] < 20_000


def grow(target):
    target.popen.stdin.write(b"x")
    target.popen.stdin.flush()
    h.wait_for(lambda: "GROWN" in target.out, "growth")


def test_after_an_attach():
    target = start(h.PYTHON)
    client = h.attach(target.pid, flags=["--graph", "heap.graph"])
    grow(target)
    h.detach(client)
    assert 2_000_000 < holders("heap.graph")["dict __main__.CACHE"] < 3_500_000
    assert ask("leaks", "heap.graph")["lost_bytes"] < 20_000


def test_border_names_the_dictionary_that_grew():
    target = start(h.PYTHON)
    snapshot(target, "before.graph")
    grow(target)
    top = ask("border", "before.graph", snapshot(target))["holders"][0]
    assert top["name"] == "dict __main__.CACHE" and 2_000_000 < top["bytes"] < 2_400_000
    assert path_to("heap.graph", "__main__.CACHE")[-1] == "dict __main__.CACHE"


def test_module_with_many_globals():
    code = "globals().update((f'list{n}', []) for n in range(20_000)); print('READY', flush=True); input()"
    file = snapshot(h.Process(h.PYTHON, "-c", code, stdin=subprocess.PIPE).ready())
    names = {row["contents"] for row in ask("list", file, "list", "-n", 0)["objects"]}
    assert names >= {f"__main__.list{number}" for number in range(20_000)}


def test_sample_of_format_2():
    assert path_to(h.HERE / "samples" / "format-2.graph", "Reply")[-2:] == ["dict __main__.CACHE", "Reply ['alice']"]


@pytest.mark.parametrize("python", [i.version("python", "3.14t")])
def test_free_threaded_build_gets_a_warning(python):
    target = h.Process(python, "-c", "print('READY', flush=True); input()", stdin=subprocess.PIPE).ready()
    assert "not free-threaded" in h.Process(h.GRAPH, "snapshot", target.pid, "-o", "heap.graph").succeeds().err
