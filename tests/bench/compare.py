#!/usr/bin/env python3
"""Measures plain runs, ours and KDE heaptrack's, interleaved, and prints Markdown tables. Run it on a quiet machine."""
import argparse
import contextlib
import json
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from statistics import geometric_mean, median, quantiles

from measure import (BIN, HEAPTRACK, HERE, KDE_HEAPTRACK, KDE_PRINT, PRINT, ROOT, Command, Cost, best,
                     between_plain_runs, compile_program, measure, output_of, print_row, print_table)

WORKLOADS = HERE / "workloads"
OURS, KDE = [HEAPTRACK, "--native-only", "-o", "ours"], [KDE_HEAPTRACK, "-o", "kde"]


def churn(threads: int, calls: int) -> Command:
    return Command([compile_program(WORKLOADS / "churn.c"), str(threads), "30", str(calls // threads)])


def load_redis() -> None:
    while True:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect("redis.sock")
            break
        time.sleep(0.001)
    output_of("redis-benchmark", "-s", "redis.sock", "-q", "-n", "300000", "-r", "100000", "-P", "32", "-t",
              "set,lpush,lpop,hset")
    output_of("redis-cli", "-s", "redis.sock", "shutdown", "nosave")


def real_programs() -> dict[str, Command]:
    # KDE heaptrack 1.4 runs out of memory on the compiler of g++.
    output_of("clang++", "-E", str(WORKLOADS / "templates.cpp"), "-o", "templates.ii")
    return {
        "Python": Command(["/usr/bin/python3", str(WORKLOADS / "json_round_trip.py")], {"PYTHONMALLOC": "malloc"}),
        "Ruby": Command(["ruby", str(WORKLOADS / "json_round_trip.rb")]),
        "SQLite": Command(["sqlite3", ":memory:", f".read {WORKLOADS / 'index_build.sql'}"]),
        "Perl": Command(["perl", "-e", "for (1..5) { my %h; $h{$_} = [$_, 'x' x ($_ % 90)] for 1..100000 }"]),
        "clang++": Command(["clang++", "-O1", "-c", "templates.ii", "-o", "/dev/null"]),
        "Redis": Command(["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""], load=load_redis),
    }


def calls_in(file: str) -> int:
    return int(json.loads(output_of(PRINT, "--json", "--details=0", file))["totals"]["allocations"])


def added_seconds(cost: Cost, plain: Cost) -> float:
    """Below a hundredth of a second, the difference is noise."""
    return max(cost.seconds - plain.seconds, 0.01)


def megabytes(count: float) -> str:
    return f"{count / 1e6:.1f}"


def compare(title: str, programs: dict[str, Command], runs: int, recorder: Sequence[str] = OURS) -> None:
    """What we add is small beside the noise, so we get three runs for each of KDE's."""
    print_table(title, "Workload", "Calls", "Plain, s", "Added ns a call (ours / KDE's)", "Our quartiles",
                "Less added time", "CPU ns a call (library / collector)", "Program, MB (plain / ours)", "Collector, MB",
                "File size to KDE's")
    ratios = []
    for name, program in programs.items():
        pairs, kde_seconds = [], []
        for _ in range(runs):
            pairs += between_plain_runs(program, program.under(*recorder), 3)
            kde_seconds.append(measure(program.under(*KDE)).seconds)
        calls, plain_seconds = calls_in("ours.zst"), median(plain.seconds for plain, _ in pairs)
        low, added, high = quantiles(ours.seconds - plain.seconds for plain, ours in pairs)
        kde_added = median(kde_seconds) - plain_seconds
        library = median(ours.cpu_seconds - ours.daemon_cpu_seconds - plain.cpu_seconds for plain, ours in pairs)
        collector = median(ours.daemon_cpu_seconds for _, ours in pairs)
        if low > 0:
            ratios.append(kde_added / added)
        ns = 1e9 / calls
        plain, ours = pairs[-1]
        print_row(name, f"{calls / 1e6:.1f} M", f"{plain_seconds:.2f}", f"{added * ns:.0f} / {kde_added * ns:.0f}",
                  f"{low * ns:.0f} to {high * ns:.0f}", f"{ratios[-1]:.1f}x" if low > 0 else "in the noise",
                  f"{library * ns:.0f} / {collector * ns:.0f}",
                  f"{megabytes(plain.largest_bytes)} / {megabytes(ours.largest_bytes)}", megabytes(ours.daemon_bytes),
                  f"{os.path.getsize('ours.zst') / os.path.getsize('kde.zst'):.2f}x")
    if ratios:
        print(f"\nGeometric mean of {len(ratios)}: {geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x.")


def overhead(runs: int) -> None:
    synthetic = {"churn": churn(1, 10_000_000), "churn, 8 threads": churn(8, 8_000_000)}
    compare("Exact mode", {**synthetic, **real_programs()}, runs)


def patterns(runs: int) -> None:
    program = compile_program(WORKLOADS / "patterns.c")
    names = "sizes", "coroutines", "deep", "live"
    compare("Hard patterns", {name: Command([program, name, "4000000"]) for name in names}, runs)
    compare("Tables that only grow", {
        "new blocks": Command([compile_program(WORKLOADS / "hoard.c"), "6000000"]),
        "new stacks": Command([compile_program(WORKLOADS / "many_stacks.c"), "20"]),
    }, runs)


def untuned(runs: int) -> None:
    """Of these, only Lua and cppcheck have had any part in tuning."""
    lua = "for i = 1, 12 do local t = {} for j = 1, 100000 do t[j] = {j, tostring(j) .. 'x'} end end"
    awk = "BEGIN { for (i = 0; i < 600000; i++) { split(i \" a b c\", f); seen[f[1] % 50000] = f[1] f[2] } }"
    php = "for ($i = 0; $i < 12; $i++) { $a = []; for ($j = 0; $j < 50000; $j++) $a[] = ['k' => \"v$j\"]; " \
          "unserialize(serialize($a)); }"
    with open("items.xml", "w") as items:
        print("<all>", *(f"<item id='{i}'><name>n{i}</name></item>" for i in range(400_000)), "</all>", file=items)
    compare("Other programs", {
        "Lua": Command(["lua5.4", "-e", lua]),
        "gawk": Command(["gawk", awk]),
        "jq": Command(["jq", "-n", "[range(300000) | {a: tostring, b: [.]}] | map(.a + \"x\") | length"]),
        "PHP": Command(["php", "-n", "-d", "memory_limit=-1", "-r", php], {"USE_ZEND_ALLOC": "0"}),
        "xmllint": Command(["xmllint", "--xpath", "count(//item[starts-with(name, 'n1')])", "items.xml"]),
        "cppcheck": Command(["cppcheck", "-q", str(ROOT / "preload")]),
    }, runs)


def newest(runs: int) -> None:
    """Of these, only SWI-Prolog and xsltproc have had any part in tuning."""
    with open("queens.smt2", "w") as queens:
        rows = range(24)
        print(*(f"(declare-const q{i} Int) (assert (<= 0 q{i} {rows[-1]}))" for i in rows), file=queens)
        for slope in -1, 0, 1:
            print("(assert (distinct", *(f"(+ q{i} (- {len(rows) + slope * i}))" for i in rows), "))", file=queens)
        print("(check-sat)", file=queens)
    with open("tree.dot", "w") as tree:
        print("digraph {", *(f"n{i // 3} -> n{i} [label=e{i}];" for i in range(1, 2000)), "}", file=tree)
    prolog = "forall(between(1, 400000, I), (atom_concat(k, I, A), assertz(f(A, I)))), retractall(f(_, _))"
    vim = "for i in range(200000) | let words = split('a b c' . i) | endfor"
    with open("multiply.v", "w") as circuit:
        print("module m(input clock, input [31:0] a, b, output reg [63:0] sum);",
              "always @(posedge clock) sum <= sum + a * b; endmodule", file=circuit)
    with open("loop.cmake", "w") as script:
        print("foreach(i RANGE 100000)", 'string(REPLACE 1 one word "item${i}")', "list(APPEND ${word} ${i})",
              "endforeach()", sep="\n", file=script)
    with open("book.xml", "w") as book:
        section = "<section><title>S</title><para>a <emphasis>b</emphasis></para>" \
                  "<itemizedlist><listitem><para>c</para></listitem></itemizedlist></section>"
        print("<book><title>B</title>", f"<chapter><title>C</title>{section * 12}</chapter>" * 40, "</book>", file=book)
    with open("messages.proto", "w") as messages:
        fields = "string a = 1; int32 b = 2; repeated int64 c = 3; bytes d = 4; map<string, int32> e = 5;"
        print('syntax = "proto3";', *(f"message M{i} {{ {fields} }}" for i in range(500)), file=messages)
    bash = 'declare -A all; for ((i = 0; i < 100000; i++)); do all[k$((i % 999))]=v$i; word=${all[k1]/v/w}; done'
    compare("Newest programs", {
        "Z3": Command(["z3", "queens.smt2"]),
        "Graphviz": Command(["dot", "-Tsvg", "-o", "/dev/null", "tree.dot"]),
        "SWI-Prolog": Command(["swipl", "-g", prolog, "-t", "halt"]),
        "Vim": Command(["vim", "-u", "NONE", "-es", "-c", vim, "-c", "quit"]),
        "GDB": Command(["gdb", "-batch", "-nx", "-readnow", "-ex", "info functions", "-ex", "info types", PRINT]),
        "Yosys": Command(["yosys", "-q", "-p", "read_verilog multiply.v; synth -noabc"]),
        "CMake": Command(["cmake", "-P", "loop.cmake"]),
        "xsltproc": Command(["xsltproc", "--nonet", "/usr/share/xml/docbook/stylesheet/docbook-xsl/html/docbook.xsl",
                             "book.xml"]),
        "protoc": Command(["protoc", "--cpp_out=.", "messages.proto"]),
        "Bash": Command(["bash", "-c", bash]),
    }, runs)


def translators(runs: int) -> None:
    """Of these, only SWIG has had any part in tuning."""
    with open("containers.i", "w") as interface:
        print("%module containers", *(f"%include <std_{name}.i>" for name in ("vector", "string", "map")),
              "%template(V) std::vector<int>;", "%template(M) std::map<std::string, int>;", sep="\n", file=interface)
    with open("rules.scss", "w") as sheet:
        print("@mixin box($n) { width: $n * 2px; color: darken(#88aacc, $n % 7); &:hover { margin: $n * 1px } }",
              "@for $i from 1 through 12000 { .c#{$i} { @include box($i); .d { top: $i * 1px } } }", file=sheet)
    with open("loops.asm", "w") as source:
        print("%assign i 0", "%rep 30000", "loop %+ i: mov eax, i", "jnz loop %+ i", "%assign i i + 1", "%endrep",
              sep="\n", file=source)
    with open("books.ledger", "w") as books:
        print(*(f"2020/{i % 12 + 1}/{i % 28 + 1} Shop {i % 99}\n  Expenses:E{i % 50}  ${i % 997}\n  Assets:Bank\n"
                for i in range(8000)), sep="\n", file=books)
    compare("Translators", {
        "SWIG": Command(["swig", "-c++", "-python", "containers.i"]),
        "sassc": Command(["sassc", "rules.scss"]),
        "Yasm": Command(["yasm", "-f", "elf64", "loops.asm"]),
        "Ledger": Command(["ledger", "--args-only", "-f", "books.ledger", "register"]),
    }, runs)


def source_tools(runs: int) -> None:
    """None of these has had any part in tuning. KDE heaptrack 1.4 runs out of memory on Doxygen."""
    jsonnet = "[{ name: 'service-%d' % i, ports: [i + p for p in std.range(1, 5)] } for i in std.range(1, 1500)]"
    compare("Tools for source code", {
        "Artistic Style": Command(["astyle", "--dry-run", "--quiet", "--recursive", "/usr/include/c++/*.h"]),
        "Jsonnet": Command(["jsonnet", "-e", jsonnet]),
        "Ctags": Command(["ctags-universal", "-R", "--sort=no", "-f", "-", "/usr/include/c++", "/usr/include/linux"]),
    }, runs)


def growing_programs(runs: int) -> None:
    """Work that is quadratic in the size of a program shows as a last column near 4."""
    def with_libraries(count: int) -> Command:
        source = WORKLOADS / "many_libraries.c"
        library = compile_program(source, "-shared", "-fPIC")
        os.makedirs("libraries", exist_ok=True)
        for number in range(count):
            shutil.copy(library, f"libraries/{number}.so")
        return Command([compile_program(source), str(count)])

    def with_lines(count: int) -> Command:
        with open("long.py", "w") as module:
            print(*(f"v{line} = bytearray(600)" for line in range(count)), sep="\n", file=module)
        return Command(["/usr/bin/python3", "long.py"])

    def with_methods(count: int) -> Command:
        return Command([compile_program(WORKLOADS / "many_methods.c"), str(count)])

    print_table("Large programs", "Many", "Count", "Added µs for each", "With four times as many", "Ratio")
    for name, make, count in [("Libraries", with_libraries, 400), ("Lines of a Python module", with_lines, 10_000),
                              ("Generated methods", with_methods, 20_000)]:
        each = []
        for size in count, 4 * count:
            program = make(size)
            plain, ours = best([program, program.under(HEAPTRACK, "-o", "ours")], runs)
            each.append(added_seconds(ours, plain) / size * 1e6)
        print_row(name, f"{count:,}", f"{each[0]:.1f}", f"{each[1]:.1f}", f"{each[1] / each[0]:.1f}")


def plain_mechanisms(runs: int) -> None:
    print_table("Added ns a call", "Workload", "Default", "libunwind", "FIFO", "Both", "KDE's")
    both = ["--unwind=libunwind", "--transport=fifo"]
    choices = [both[:0], both[:1], both[1:], both]
    real = real_programs()
    for name, program in {"churn": churn(1, 3_000_000), "churn, 64 threads": churn(64, 3_000_000),
                          "Python": real["Python"], "SQLite": real["SQLite"]}.items():
        plain, *costs = best([program, *(program.under(*OURS, *flags) for flags in choices), program.under(*KDE)], runs)
        print_row(name, *(f"{added_seconds(cost, plain) / calls_in('ours.zst') * 1e9:.0f}" for cost in costs))


def memray(runs: int) -> None:
    """conda-forge's memray, with its own Python. Both profilers record native and Python frames."""
    prefix = BIN.parent / "memray"
    if not prefix.exists():
        output_of("micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--override-channels", "-c",
                  "conda-forge", "python=3.12", "memray")
    python, script = str(prefix / "bin" / "python"), str(WORKLOADS / "json_round_trip.py")
    program = Command([python, script], {"PYTHONMALLOC": "malloc"})
    theirs = Command([python, "-m", "memray", "run", "--native", "--force", "-o", "memray.bin", script], program.env)
    plain, *costs = best([program, program.under(HEAPTRACK, "-o", "ours"), theirs], runs)
    print_table("Added time on Python, s", "Ours", "memray's", "Less added time")
    added = [added_seconds(cost, plain) for cost in costs]
    print_row(*(f"{seconds:.2f}" for seconds in added), f"{added[1] / added[0]:.1f}x")


def threads(runs: int) -> None:
    print_table("Threads, 32 million calls in all", "Threads", "Added ns a call", "To one thread",
                "Added to the program, MB")
    calls, counts = 32_000_000, (1, 2, 8, 64)
    programs = [churn(count, calls) for count in counts]
    costs = best([command for program in programs for command in (program, program.under(*OURS))], runs)
    for count, plain, ours in zip(counts, costs[::2], costs[1::2]):
        print_row(str(count), f"{added_seconds(ours, plain) / calls * 1e9:.1f}",
                  f"{added_seconds(ours, plain) / added_seconds(costs[1], costs[0]):.2f}x",
                  megabytes(ours.largest_bytes - plain.largest_bytes))


def thread_pools(runs: int) -> None:
    """Only the last threads of the pool allocate, one at a time, as in a server that has many idle ones."""
    print_table("Four busy threads in a pool", "Threads", "Added ns a call")
    program, calls = compile_program(WORKLOADS / "thread_pool.c", "-pthread"), 20_000_000
    for count in 4, 40, 400:
        command = Command([program, str(count), str(calls)])
        plain, ours = best([command, command.under(*OURS)], runs)
        print_row(str(count), f"{added_seconds(ours, plain) / calls * 1e9:.1f}")


def quiet_workers(runs: int) -> None:
    """The difference of a long and a short run leaves out their starts and ends."""
    print_table("Workers that each allocate twice a second", "Workers", "Collector, share of a core", "When sampling")
    program = compile_program(WORKLOADS / "quiet_workers.c")
    for count in 4, 40, 400:
        shares = []
        for flags in ["--native-only"], ["--native-only", "--sample"]:
            short, long = best([Command([program, str(count), seconds]).under(HEAPTRACK, *flags, "-o", "ours")
                                for seconds in ("2", "7")], min(runs, 2))
            shares.append(f"{(long.daemon_cpu_seconds - short.daemon_cpu_seconds) / 5:.1%}")
        print_row(str(count), *shares)


def frames(runs: int) -> None:
    """Of the real programs, only Django, RuboCop and Sphinx have had any part in tuning."""
    python, objects = "/usr/bin/python3", {"PYTHONMALLOC": "malloc"}
    os.makedirs("manual", exist_ok=True)
    with open("manual/index.rst", "w") as manual:
        print("Manual\n======", *(f"\n.. automodule:: {name}\n   :members:" for name in ("argparse", "json", "csv")),
              sep="\n", file=manual)
    with open("book.adoc", "w") as book:
        print(*(f"== Part {i}\n\n* *one* <<_part_1>>\n** _two_\n\n|===\n|a |b\n|===\n" for i in range(3000)),
              sep="\n", file=book)
    real = real_programs()
    compare("With Python's or Ruby's frames", {
        "Python": real["Python"],
        "Ruby": real["Ruby"],
        "Django": Command([python, str(WORKLOADS / "django_site.py")], objects),
        "Django, own allocator": Command([python, str(WORKLOADS / "django_site.py")]),
        "RuboCop": Command(["rubocop", "--cache", "false", "--force-default-config", "--fail-level", "fatal",
                            str(ROOT / "preload" / "heaptrack.rb")]),
        "Sphinx": Command([python, "-m", "sphinx", "-qEC", "-Dextensions=sphinx.ext.autodoc", "manual", "html"],
                          objects),
        "Pylint": Command([python, "-m", "pylint", "--exit-zero", "--persistent=n", str(HERE / "measure.py")], objects),
        "Asciidoctor": Command(["asciidoctor", "book.adoc"]),
    }, runs, [HEAPTRACK, "-o", "ours"])


def sampling(runs: int) -> None:
    print_table("Sampling every 512 KiB, to the plain run", "Workload", "--sample", "jemalloc's prof:true, to jemalloc")
    jemalloc = ("env", "LD_PRELOAD=libjemalloc.so.2")
    ratios = []
    for name, program in real_programs().items():
        cases = [(program, program.under(HEAPTRACK, "--sample", "-o", "ours")),
                 (program.under(*jemalloc), program.under(*jemalloc, "MALLOC_CONF=prof:true,prof_final:true"))]
        ratios.append([median(cost.seconds / plain.seconds for plain, cost in between_plain_runs(*case, 2 * runs))
                       for case in cases])
        print_row(name, *(f"{ratio:.3f}x" for ratio in ratios[-1]))
    print_row("Geometric mean", *(f"{geometric_mean(column):.3f}x" for column in zip(*ratios)))


def reports(runs: int) -> None:
    print_table("The default report", "Recording", "Ours, s", "KDE's, s", "Faster", "Ours, MB")
    cases = [(f"churn, {millions} million calls", churn(1, millions * 1_000_000), OURS) for millions in (10, 40, 100)]
    cases += [("clang++", real_programs()["clang++"], OURS),
              ("Python, recorded by KDE", real_programs()["Python"], KDE),
              ("a million stacks", Command([compile_program(WORKLOADS / "many_stacks.c"), "20"]), OURS)]
    for name, program, recorder in cases:
        measure(program.under(*recorder))
        file = f"{recorder[-1]}.zst"
        ours, kde = best([Command([PRINT, file]), Command([KDE_PRINT, file])], runs)
        print_row(name, f"{ours.seconds:.3f}", f"{kde.seconds:.2f}", f"{kde.seconds / ours.seconds:.1f}x",
                  megabytes(ours.largest_bytes))


def memory(_runs: int) -> None:
    print_table("Live blocks", "Blocks", "Collector, MB", "Bytes a block", "Added to the program, MB")
    for count in (13_000_000, 20_000_000):
        program = Command([compile_program(WORKLOADS / "hoard.c"), str(count)])
        plain, ours = best([program, program.under(*OURS)], 1)
        print_row(f"{count:,}", megabytes(ours.daemon_bytes), f"{ours.daemon_bytes / count:.1f}",
                  megabytes(ours.largest_bytes - plain.largest_bytes))


def mechanisms(_runs: int) -> None:
    print_table("Mechanisms", "Job", "Ours, ns", "Other way", "Its ns")
    names = ["unwind/cfi.c", "unwind/expression.c", "unwind/step.c", "platform/glibc/module_list.c",
             "platform/system.c", "platform/sandbox.c"]
    sources = [str(ROOT / "preload" / name) for name in names]
    print(output_of(compile_program(HERE / "mechanisms.c", *sources, "-lunwind", "-ffunction-sections",
                                    "-Wl,--gc-sections")))


def main() -> None:
    parts: dict[str, Callable[[int], None]] = {
        part.__name__: part for part in (overhead, patterns, untuned, newest, translators, source_tools, threads,
                                         thread_pools, quiet_workers, frames, growing_programs, memray,
                                         plain_mechanisms, sampling, reports, memory, mechanisms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=5, help="runs of each command")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.parts or parts:
            parts[name](arguments.runs)


if __name__ == "__main__":
    main()
