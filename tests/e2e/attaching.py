"""What the tests of attaching share."""
import functools
import os
import tempfile
from pathlib import Path

import harness as h

_programs = tempfile.TemporaryDirectory()
os.chmod(_programs.name, 0o755)


@functools.cache
def program(name, *flags):
    """A program of programs/attach_*.c, built once."""
    folder = Path(tempfile.mkdtemp(dir=_programs.name))
    folder.chmod(0o755)
    return h.build(f"attach_{name}.c", *flags, output=folder / name)


def start(name, *arguments, flags=(), under=(), **options):
    if not Path("attach_plugin.so").exists():
        Path("attach_plugin.so").symlink_to(program("plugin"))
    return h.Process(*under, program(name, *flags), *arguments, **options).ready()


def finish(*targets):
    Path("stop").touch()
    for target in targets:
        assert target.succeeds(30).out.endswith("OK\n")


def status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split("\t")[1] for line in lines if line.startswith(f"{field}:"))


def maps(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def descriptors(pid):
    return sorted(os.listdir(f"/proc/{pid}/fd"))


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_until_asleep(pid):
    h.wait_for(lambda: status(pid, "State").startswith("S"), "sleep")


def refusal(client):
    assert client.wait(30) not in (0, None) and client.popen.returncode > 0, client.err
    assert len(client.err.splitlines()) == 1
    return client.err
