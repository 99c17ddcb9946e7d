"""What the tests of hooks at an allocator's entries share. scripts/install-interpreters adds the programs."""
import re
from pathlib import Path

import pytest

import harness as h
from interpreters import FOLDER

JEMALLOC = ("-l:libjemalloc_pic.a", "-lm")
TCMALLOC = ("-l:libtcmalloc_minimal.a", "-lstdc++", "-lm")
OWN = (str(h.PROGRAMS / "own_allocator.c"), "-fno-builtin", "-fno-inline", "-fno-ipa-sra", "-fno-ipa-cp",
       "-fno-partial-inlining")
GUARD_BRANCHES = "-mbranch-protection=standard" if h.IS_AARCH64 else "-fcf-protection"
LIBRARIES, VALKEY = FOLDER / "allocators", FOLDER / "valkey" / "bin" / "valkey-server"

needs_libraries = pytest.mark.skipif(not LIBRARIES.exists(), reason="needs conda-forge's allocators")
needs_valkey = h.needs(str(VALKEY))


def hook(malloc, free="pool_free"):
    return ["--hook", f"malloc={malloc},free={free}"]


def jemalloc_under_a_prefix():
    """An archive whose functions start with odd_, so that the program keeps libc's malloc too."""
    archive = h.run("cc", "-print-file-name=libjemalloc_pic.a").strip()
    names = re.findall(r" T ((?!je_)[a-z_]+)$", h.run("nm", archive), re.M)
    Path("names").write_text("".join(f"{name} odd_{name}\n" for name in names))
    h.run("objcopy", "--redefine-syms=names", archive, "libodd.a")
    return "libodd.a", "-lm"
