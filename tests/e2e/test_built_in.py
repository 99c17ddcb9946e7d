"""Allocators that are built into a launched program, and the list of the entries that allocators have."""
import re
from pathlib import Path

import pytest

import attaching as a
import harness as h
from allocators import (GUARD_BRANCHES, JEMALLOC, LIBRARIES, OWN, TCMALLOC, hook, jemalloc_under_a_prefix,
                        needs_libraries)
from test_record import C_ENTRIES, CXX_ENTRIES

EXTENDED = dict(kept=(1, 1001), aligned=(1, 1024), resized=(2, 50003), returned=(2, 0), copied=(1, 6))
POOL = dict(pool_kept=(100, 2400), pool_returned=(100, 0))
if h.IS_AARCH64:
    ODD_FUNCTIONS = ["branches_first", "moves_every_kind"]
    REFUSED_FUNCTIONS = [("loops_far", "branches back"), ("cannot_move", "`svc`")]
else:
    ODD_FUNCTIONS = ["calls_first", "only_short"]
    REFUSED_FUNCTIONS = [("loops_to_second", "branches back"), ("cannot_move", "`jrcxz`")]


def expect_whole(**answers):
    h.expect(**answers)
    assert h.report()["warnings"] == [] and h.report()["totals"]["mapped_bytes"] == 0


@pytest.mark.parametrize("name, flags", [("JEMALLOC", JEMALLOC), ("TCMALLOC", TCMALLOC)])
def test_known_allocators(name, flags):
    h.record(h.build("extended_entries.c", f"-D{name}", *flags)).succeeds()
    expect_whole(**EXTENDED)
    h.record("env", h.build("entries_cxx.cpp", "-DNO_FAILING_NEW", "-no-pie", *flags)).succeeds()
    expect_whole(**CXX_ENTRIES)


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", GUARD_BRANCHES], ["-Os", "-s"], ["-DFROM_LIBC"]])
def test_own_malloc_whose_entries_call_one_another(flags):
    own = h.build("own_allocator.c", "-c", *(flag for flag in flags if flag != "-s"), output="own.o")
    h.record(h.build("entries.c", own, *flags)).succeeds()
    if "-s" in flags:
        assert h.report()["totals"]["leaked_bytes"] >= sum(leaked for _, leaked in C_ENTRIES.values())
    else:
        expect_whole(**C_ENTRIES)


def test_jemalloc_under_a_prefix():
    renames = [f"-D{name}=odd_{name}" for name in ("malloc", "free", "mallocx", "rallocx", "sdallocx")]
    h.record(h.build("extended_entries.c", "-DJEMALLOC", *renames, *jemalloc_under_a_prefix())).succeeds()
    expect_whole(**EXTENDED)


def test_own_operator_new():
    Path("new.cpp").write_text("#include <new>\nalignas(64) static char pool[1 << 20]; static std::size_t used;\n"
                               "void *operator new(std::size_t n) { if ((used += (n + 63) & -64) > sizeof pool) "
                               "throw std::bad_alloc(); return pool + used - n; }\n"
                               "void operator delete(void *) noexcept {}\n")
    Path("main.cpp").write_text("#include <cstdlib>\nint *volatile kept; int main() { free(kept = (int *)malloc(1)); "
                                "kept = new int[50]; delete[] kept; kept = new int; }")
    h.record(h.build("main.cpp", "new.cpp", folder=Path())).succeeds()
    h.expect(main=(3, 4))


def test_the_static_runtimes_operator_new_is_left_alone():
    h.record(h.build("entries_cxx.cpp", "-static-libstdc++")).succeeds()
    h.expect(via_new=(1, 2001), via_delete_array=(1, 0))


def test_allocations_in_constructors_of_libraries_and_in_forked_children():
    Path("early.c").write_text("#include <stdlib.h>\nvoid *kept; __attribute__((constructor)) static void early(void) "
                               "{ kept = malloc(4242); }")
    Path("main.c").write_text("#include <stdlib.h>\n#include <sys/wait.h>\n#include <unistd.h>\nextern void *kept;\n"
                              "int main(void) { if (!fork()) return !(kept = malloc(77)); wait(0); }")
    library = h.build("early.c", "-shared", "-fPIC", output="libearly.so", folder=Path())
    h.record(h.build("main.c", library, *OWN, folder=Path())).succeeds()
    h.expect(h.recordings(), early=(1, 4242), main=(1, 77))


def test_stripped_program_is_refused_unless_its_debug_file_is_found():
    program = h.build("extended_entries.c", "-DJEMALLOC", *JEMALLOC)
    Path("debug").mkdir()
    h.run("objcopy", "--only-keep-debug", program, "debug/entries.debug")
    h.run("objcopy", "--strip-all", "--add-gnu-debuglink=debug/entries.debug", program)
    assert re.search("has jemalloc built in, but is stripped.*--debug-paths.*--hook", a.refusal(h.record(program)))
    assert not Path("rec.zst").exists()
    assert "is stripped" in h.record("env", program).succeeds().err and "is stripped" in str(h.report()["warnings"])
    assert "defines malloc itself" in h.record(program, flags=["--hook", "none"]).succeeds().err
    h.record(program, flags=["--debug-paths", Path("debug").resolve()]).succeeds()
    h.expect(**EXTENDED)


def test_allocator_without_its_free_is_refused():
    Path("main.c").write_text("char pool[99]; void *je_malloc(int n) { return pool + n; } int main(void) {}")
    assert "has je_malloc built in, but no function that frees" in a.refusal(h.record(h.build("main.c", folder=Path())))


@pytest.mark.parametrize("function", ["bump", "undone", "loops_to_entry", *ODD_FUNCTIONS])
def test_named_functions_keep_their_callers_registers(function):
    h.record(h.build("odd_entries.c"), function, flags=hook(function)).succeeds()
    expect_whole(**POOL)


@pytest.mark.parametrize("function, cause", [*REFUSED_FUNCTIONS, ("too_short", "too short"),
                                             ("absent", "no function absent"),
                                             ("0x11", "no function that starts at 0x11")])
def test_functions_that_cannot_be_hooked_are_refused_by_name(function, cause):
    message = a.refusal(h.record(h.build("odd_entries.c"), flags=hook(function)))
    assert function in message and cause in message


def test_functions_by_address_in_a_stripped_program():
    program = h.build("odd_entries.c")
    address = {name: f"0x{value}" for value, name in re.findall(r"^(\w+) T (\w+)", h.run("nm", program), re.M)}
    h.run("strip", program)
    h.record(program, "undone", flags=hook(address["undone"], address["pool_free"])).succeeds()
    assert [h.report()["totals"][name] for name in ("allocations", "leaked_bytes")] == [200, 2400]


def test_named_pool_with_a_first_argument_over_malloc():
    Path("pool.c").write_text("""#include <stdlib.h>
        struct pool { char *next, *end; int freed; } the_pool;
        __attribute__((noipa)) void *get(struct pool *pool, size_t bytes) {
            if (pool->end - pool->next < bytes) pool->end = (pool->next = malloc(4096)) + 4096;
            return (pool->next += bytes) - bytes; }
        __attribute__((noipa)) void put(struct pool *pool, void *block) { pool->freed += block != 0; }
        int main(void) { for (int i = 0; i < 1000; i++) get(&the_pool, 16), put(&the_pool, get(&the_pool, 32)); }""")
    h.record(h.build("pool.c", folder=Path()), flags=hook("get:2", "put:2")).succeeds()
    expect_whole(main=(2000, 16000))


@pytest.mark.parametrize("value, cause", [("malloc=a", "free=NAME as well"), ("free=a", "allocates as well"),
                                          ("grab=a", "role 'grab'"), ("malloc", "names no function"),
                                          ("calloc=a:6,free=b", "position"), ("malloc=0xzz,free=b", "hexadecimal")])
def test_bad_lists(value, cause):
    process = h.record("true", flags=["--hook", value])
    assert process.wait() == 2 and cause in process.err


def test_sampling_counts_inner_calls_once():
    h.record(h.build("entries.c", *OWN), flags=["--sample=1"]).succeeds()
    h.expect(via_calloc=(1, 1002), via_realloc_grow=(2, 200004), via_pvalloc=(1, 1013), via_memalign_freed=(1, 0))
    assert "estimated too high" not in str(h.report()["warnings"])


@h.needs_root
@pytest.mark.parametrize("flags", [JEMALLOC, TCMALLOC, OWN], ids=["jemalloc", "tcmalloc", "own"])
def test_lost_blocks_graph_and_replay(flags):
    h.record(h.build("lost.c", "-w", *flags), flags=["--graph", "heap.graph", "--replayable"]).succeeds()
    rows = h.stacks("lost")
    # An allocator's own records may point to a few blocks.
    assert 95000 <= h.under("lose_plain", rows) <= 100000 and h.under("lose_cycle", rows) in (0, 6000)
    assert not any(frame.startswith("hold_") for frames, value in rows for frame in frames if value)
    assert h.run_json(h.GRAPH, "leaks", "--json", "heap.graph")["lost_blocks"] >= 95
    assert "glibc" in h.run(h.REPLAY, "rec.zst", "--allocator", "glibc")


def known_entries():
    Path("list.c").write_text('#include "common/protocol/allocator_entries.h"\n#define X(name, ...) @name\n' + "".join(
        f"{group}_ENTRIES(X)\n" for group in "STANDARD NONSTANDARD OPERATOR JEMALLOC TCMALLOC MIMALLOC".split()))
    return set(re.findall(r"@(\w+)", h.run("cc", "-E", f"-I{h.ROOT}", "list.c")))


@needs_libraries
def test_every_entry_that_the_libraries_export_is_known():
    others = r".*(_size|nallocx|stats|new_mode|stats_print)|sallocx|mi_(register_.*|wdupenv_s|subproc_new)" \
             r"|mi_heap_(new.*|delete)|__(start|stop)_.*"
    known = known_entries()
    for folder in ("/usr/lib", LIBRARIES):
        for name in ("jemalloc", "tcmalloc", "mimalloc"):
            library = next(Path(folder).glob(f"*/lib{name}.so"))
            exported = re.findall(r" [TW] (_Z[nd]\w+|[a-z_]+)$", h.run("nm", "-D", library), re.M)
            entries = {name for name in exported if re.search("alloc|free|new|delete|dup|memalign|^_Z", name)}
            assert len(entries) > 20
            assert {name for name in entries - known if not re.fullmatch(others, name)} == set()


@needs_libraries
def test_newest_mimalloc_beside_glibc():
    Path("main.c").write_text("""#include <mimalloc.h>
        int main(void) {
            mi_free_small(mi_theap_malloc(mi_theap_get_default(), 10));
            mi_ufree(mi_urealloc(mi_umalloc(20, 0), 30, 0, 0), 0);
            void *block = 0;
            return mi_reallocarr(&block, 3, 100) || !mi_heap_strdup(mi_heap_new(), "four") ||
                !mi_realpath("/", 0); }""")
    program = h.build("main.c", f"-I{LIBRARIES}/include", f"{LIBRARIES}/lib/libmimalloc.so",
                      f"-Wl,-rpath,{LIBRARIES}/lib", folder=Path())
    h.record(program).succeeds()
    assert h.under("main", h.stacks("leaked")) == 300 + 5 + 2 and h.report()["warnings"] == []


def test_unknown_entry_gets_a_warning():
    library = Path(h.run("cc", "-print-file-name=libmimalloc.so").strip()).resolve()
    Path("libmimalloc.so.2").write_bytes(library.read_bytes().replace(b"\0mi_wdupenv_s\0", b"\0mi_odd_alloc\0"))
    process = h.record(h.build("peak.c", "-lmimalloc", "-Wl,-z,lazy"), env={"LD_LIBRARY_PATH": "."}).succeeds()
    assert "does not know (mi_odd_alloc)" in process.err and "mi_odd_alloc" in str(h.report()["warnings"])


def test_older_versions_of_symbols():
    spawn_version, dlmopen_version = ("2.17", "2.17") if h.IS_AARCH64 else ("2.2.5", "2.3.4")
    Path("main.c").write_text("""#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <spawn.h>
        #include <sys/wait.h>
        __asm__(".symver posix_spawn, posix_spawn@GLIBC_%s; .symver dlmopen, dlmopen@GLIBC_%s");
        int main(int argc, char **argv) {
            dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
            return posix_spawn(0, argv[1], 0, 0, argv + 1, (char *[]){ 0 }) || wait(0) < 0; }
        """ % (spawn_version, dlmopen_version))
    process = h.record(h.build("main.c", "-Wl,-z,lazy", folder=Path()), h.build("entries.c")).succeeds()
    assert "loaded by dlmopen" in process.err
    h.expect(h.recordings(), via_malloc=(1, 1001))


def test_operator_new_that_returns_a_size():
    Path("main.c").write_text("""#include <stdlib.h>
        struct sized { char *block; size_t bytes; };
        __attribute__((noipa)) struct sized get(size_t bytes) { return (struct sized){ malloc(bytes + 8), bytes + 8 }; }
        __attribute__((noipa)) void put(void *block) { free(block); }
        int main(void) { put(get(1).block); return get(100).bytes != 108; }""")
    h.record(h.build("main.c", folder=Path()), flags=["--hook", "__size_returning_new=get,free=put"]).succeeds()
    expect_whole(main=(2, 108))


def test_named_functions_with_more_arguments_and_frees_of_their_own():
    Path("main.c").write_text("""#include <stdlib.h>
        #define KEEP __attribute__((noipa))
        static void *cached;
        KEEP void put(void *block) { free(block); cached = 0; }
        KEEP void *get(size_t bytes, double slack, int b, int c, int d, int e, int f, int g, int h, int i, int j) {
            if (slack != 1.5 || b + c + d + e + f != 15 || g != 6 || h != 7 || i != 8 || j != 9) abort();
            put(cached);
            return cached = malloc(bytes); }
        int main(void) { for (int i = 1; i <= 10; i++) get(100 * i, 1.5, 1, 2, 3, 4, 5, 6, 7, 8, 9); }""")
    h.record(h.build("main.c", folder=Path()), flags=hook("get", "put")).succeeds()
    expect_whole(main=(10, 1000))


def test_code_after_a_call_that_never_returns_is_not_the_allocators():
    Path("main.c").write_text("""#include <stdlib.h>
        #include <sys/mman.h>
        static char pool[999], *next = pool;
        __attribute__((noipa)) void *get(size_t bytes) { if (bytes > 99) abort(); return next += bytes; }
        __attribute__((noipa)) void put(void *block) { next = block; }
        int main(void) { put(get(8)); return !mmap(0, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }""")
    h.record(h.build("main.c", folder=Path()), flags=hook("get", "put")).succeeds()
    assert h.report()["totals"]["mapped_bytes"] == 1 << 20


def test_calls_that_cannot_be_seen_get_a_warning():
    Path("main.c").write_text("""#include <sys/mman.h>
        static char pool[1 << 20], *volatile next = pool;
        void *malloc(unsigned long bytes) { return (next += bytes) - bytes; }
        void free(void *block) { next = block; }
        int main(void) { free(malloc(9)); return madvise((void *)((long)malloc & -PAGE), PAGE, MADV_DONTNEED); }""")
    messages = h.record(h.build("main.c", "-fno-builtin", f"-DPAGE={h.PAGE_BYTES}", folder=Path())).succeeds().err
    assert "compiler has inlined" in messages and "dropped the pages" in messages


def test_program_that_checks_its_own_code_is_not_launched():
    program = h.build("peak.c", *JEMALLOC)
    Path("hash").write_bytes(bytes(16))
    h.run("objcopy", "--add-section", ".clickhouse.hash=hash", program)
    assert "attach with -p" in a.refusal(h.record(program))
    assert "checks its own code" in h.record("env", program).succeeds().err
