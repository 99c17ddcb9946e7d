"""What the tests of hooks at an allocator's entries share. scripts/install-interpreters adds the programs."""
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
