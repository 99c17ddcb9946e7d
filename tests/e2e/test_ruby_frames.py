"""Native memory is blamed on the Ruby line that caused it."""
import json
import subprocess
from pathlib import Path

import pytest

import harness as h
import interpreters as i

pytestmark = h.needs("ruby")
every_ruby = pytest.mark.parametrize("ruby", i.RUBIES)
UTF8 = {"LC_ALL": "C.UTF-8"}
WITH_API = ("ruby", "-w", f"-I{h.BUILD}/share/heaptrack-c", "-rheaptrack", "-rjson")
LEAK = h.PROGRAMS / "fiddle_leak.rb"


def site_at(line, *words):
    return next(site for site in h.report(*words)["sites"] if (site["file"], site["line"]) == ("-e", line))


def test_fiddle_leak():
    h.record("ruby", LEAK).succeeds()
    assert "fiddle_leak.rb:6 (block in leak_memory)" in i.top_site("Leaked")
    (stack,) = (stack for stack in i.stacks_by_size()[1024]
                if ["block in leak_memory", str(LEAK), 6] in i.script_lines(stack)
                and any(frame.function == "malloc" for frame in stack))
    names = [frame.function for frame in stack]
    first = names.index("<main>")
    assert names[first:first + 3] == ["<main>", "leak_memory", "times"] and "ruby_run_node" in names[:first]
    assert any(frame.module.endswith("fiddle.so") for frame in stack[first + 5:])


@h.needs(h.KDE_PRINT)
def test_kde_reads_the_frames():
    h.record("ruby", LEAK).succeeds()
    assert h.under("leak_memory", h.stacks("leaked", reader=h.KDE_PRINT)) >= 51_200_000


def test_module_eval_leak():
    h.record("ruby", h.PROGRAMS / "module_eval_leak.rb").succeeds()
    assert "module_eval_leak.rb:7 (render)" in i.top_site("Peak")


def test_zmq_leak():
    if subprocess.run(["ruby", "-e", "require 'ffi-rzmq'"], capture_output=True).returncode:
        pytest.skip("needs ruby-ffi-rzmq")
    h.record("ruby", h.PROGRAMS / "zmq_leak.rb").succeeds()
    site = i.top_site("Leaked")
    assert "20.0 MB" in site and site.endswith("(copy_in_bytes), under zmq_leak.rb:7 (publish)")
    # These are allocated without the GVL.
    assert "zmq_leak.rb:14 (reserve)" in h.run(h.PRINT, "rec.zst")


@every_ruby
def test_remembered_frames_match_a_full_reading(ruby):
    i.expect_same_as_full_reading(ruby, h.PROGRAMS / "many_paths.rb")


@every_ruby
@i.with_and_without_tables
def test_signal_handler_does_not_read_frames_that_are_changing(ruby, flags):
    code = """timer = Fiddle::Function.new(Fiddle.dlopen(ARGV[0])['set_timer'], [Fiddle::TYPE_INT], Fiddle::TYPE_VOID)
    def down(n) = n.zero? || [n].each { Fiber.new { n }.resume; down(n - 1) }
    timer.call(1000)
    finish = Time.now + 0.5
    down(20) while Time.now < finish
    timer.call(0)"""
    h.record(ruby, "-rfiddle", "-e", code, h.build("mapping_handler.c", "-shared", "-fPIC", *flags)).succeeds()
    (names,) = (names for names, _ in h.stacks("mapped") if "map_in_handler" in names)
    assert "<main>" not in names


@every_ruby
@i.with_and_without_tables
def test_child_that_allocates_while_its_vm_is_torn_down(ruby, flags):
    code = """Fiddle::Function.new(Fiddle.dlopen(ARGV[0])['add_exit_hook'], [], Fiddle::TYPE_VOID).call
    child = proc { Process.wait2(fork { at_exit { String.new(capacity: 700_000) } }).last.exitstatus }
    p [child.call, Thread.new(&child).value, Fiber.new(&child).resume]"""
    library = h.build("vm_exit_hook.c", "-shared", "-fPIC", *flags)
    process = h.record(ruby, "-rfiddle", "-e", code, library, env={"MALLOC_PERTURB_": "165"})
    assert process.succeeds().out == "[0, 0, 0]\n"
    lines = [i.script_lines(stack)[-1][1:] for file in h.recordings() for size, stacks in i.stacks_by_size(file).items()
             for stack in stacks if size in (700_000, 700_001)]
    assert lines == [["-e", 2]] * 3


@every_ruby
@i.with_and_without_tables
def test_child_whose_first_stack_is_taken_while_its_vm_is_torn_down(ruby, flags):
    code = """Fiddle::Function.new(Fiddle.dlopen(ARGV[0])['add_exit_hook'], [], Fiddle::TYPE_VOID).call
    p Process.wait2(fork {}).last.exitstatus"""
    library = h.build("vm_exit_hook.c", "-shared", "-fPIC", *flags)
    process = h.record(ruby, "-rfiddle", "-e", code, library, flags=["--sample=1000000000"],
                       env={"MALLOC_PERTURB_": "165"})
    assert process.succeeds().out == "0\n"


@every_ruby
def test_extension_that_is_loaded_in_a_callback(ruby):
    code = """def load_it = require('pty')
    def outer = Fiddle::Function.new(Fiddle::Closure::BlockCaller.new(0, []) { load_it }, [], 0, need_gvl: true).call
    outer"""
    h.record(ruby, "-rfiddle", "-e", code).succeeds()
    stacks = [["libffi" if "libffi" in frame.module else frame.function for frame in stack]
              for stacks in i.stacks_by_size().values() for stack in stacks
              if any(frame.module.endswith("/pty.so") for frame in stack)]
    assert stacks and all("libffi" not in places[places.index("load_it"):] for places in stacks)


@every_ruby
def test_literals_have_their_own_line(ruby):
    code = f"""def make(text)
      a = 1
      b = {{ {", ".join(f"k{n}: {n}" for n in range(40))} }}
      @c = text * 2000
      d = "#{{@c}}#{{@c}}"
      a = 2
      e = [{", ".join("a" * 500)}]
      [b, d, e]
    end
    $kept = Array.new(300) {{ make('x') }}; exit!(0)"""
    h.record(ruby, "--disable-gems", "-e", code).succeeds()
    assert {site["line"] for site in h.report()["sites"]
            if site["file"] == "-e" and site["leaked_bytes"] > 30_000} == {3, 4, 5, 7}


@every_ruby
def test_arrays_are_not_blamed_on_a_bystander(ruby):
    code = "$rows = []; 5000.times { $rows << Array.new(200, 0)\n200.times { Object.new } }; exit!(0)"
    h.record(ruby, "--disable-gems", "-e", code).succeeds()
    (site,) = (site for site in h.report()["sites"] if 7_000_000 < site["leaked_bytes"] < 9_000_000)
    is_old = h.run(ruby, "-e", "print RUBY_VERSION")[:3] in ("3.1", "3.2")
    assert site["function"] == "[Ruby VM: moved out of the transient heap]" if is_old else site["line"] == 1
    assert ("which lines made them is not known" in " ".join(h.run(h.PRINT, "rec.zst").split())) == is_old


@every_ruby
def test_table_of_traced_allocations_is_named(ruby):
    code = "ObjectSpace.trace_object_allocations_start; $kept = Array.new(50_000) { Object.new }; exit!(0)"
    h.record(ruby, "-robjspace", "-e", code).succeeds()
    sites = h.report()["sites"]
    assert sum(site["leaked_bytes"] for site in sites if "table of traced allocations" in site["function"]) > 4_000_000
    assert sum(site["leaked_bytes"] for site in sites if site["file"] == "-e") < 1_000_000
    assert "is not the program's leak" in " ".join(h.run(h.PRINT, "rec.zst").split())


@every_ruby
def test_stacks_match_rubys_own(ruby):
    i.expect_own_backtraces(h.record(ruby, h.PROGRAMS / "backtraces.rb", env=UTF8), 315)


@pytest.mark.parametrize("ruby", [i.RUBIES[0], i.RUBIES[-2]])
def test_compiled_stacks_match_rubys_own(ruby):
    process = h.record(ruby, "--yjit", "--yjit-call-threshold=1", h.PROGRAMS / "backtraces.rb", env=UTF8)
    i.expect_own_backtraces(process, 315)
    i.expect_same_as_full_reading(ruby, "--yjit", "--yjit-call-threshold=1", h.PROGRAMS / "many_paths.rb")


def test_sampled_stacks_match_rubys_own():
    i.expect_own_backtraces(h.record("ruby", h.PROGRAMS / "backtraces.rb", env=UTF8, flags=["--sample=20000"]), 315)


@pytest.mark.parametrize("ruby", [i.RUBIES[0], i.RUBIES[-2]])
def test_interpreter_is_not_disturbed(ruby):
    process = h.record(ruby, "--disable-gems", h.PROGRAMS / "busy_interpreter.rb").succeeds()
    assert process.out == "OK\n" and h.report()["complete"]
    assert all(h.under("work", h.stacks("allocations", [file])) > 400 for file in h.recordings())
    assert len(h.recordings()) == 2


def test_compaction_while_threads_lack_the_gvl():
    assert h.record("ruby", h.PROGRAMS / "compact_under_calls.rb", 20).succeeds().out == "OK\n"
    assert {tuple(line for _, _, line in i.script_lines(stack)) for stack in i.stacks_by_size()[7001]
            if "strdup" in stack[-1].function} - {()} == {(10, 10, 10)}


def test_callbacks_keep_their_place():
    h.record("ruby", "-rfiddle", "-rjson", "-e", "class A; def to_json(*) = Fiddle.malloc(700_001).to_s; end",
             "-e", "JSON.generate([A.new])").succeeds()
    (stack,) = i.stacks_by_size()[700_001]
    places = [Path(frame.module).name if frame.module.endswith(".so") else frame.function for frame in stack]
    assert places.index("generate") < places.index("generator.so") < places.index("to_json") < places.index("fiddle.so")
    assert not any("libruby" in frame.module for frame in stack[places.index("<main>"):places.index("to_json")])


def test_native_only():
    h.record("ruby", "-e", "'x' * 700_000", flags=["--native-only"]).succeeds()
    assert "[ruby]" not in h.text_of() and h.report()["totals"]["peak_bytes"] > 700_000


@h.needs_root
def test_attach_twice():
    target = h.Process("ruby", LEAK, "stop").ready()
    h.detach(h.attach(target.pid, name="first"))
    client = h.attach(target.pid)
    Path("stop").touch()
    target.succeeds()
    client.succeeds()
    assert "fiddle_leak.rb:6" in i.top_site("Leaked")


AGES = """require 'fiddle'; GC.start; GC.disable; Heaptrack.clear
  blocks = Array.new(3) { Fiddle.malloc(1_000_000) }
  2.times { GC.start }; Fiddle.free(blocks.pop); 3.times { GC.start }; Fiddle.free(blocks.pop)
"""


def test_ages_in_generations():
    h.record(*WITH_API, "-e", AGES).succeeds()
    site = site_at(2)
    assert (site["mean_lifetime_generations"], site["longest_lifetime_generations"]) == (3.5, 5)
    assert "in GC generations, mean 3.5, longest 5" in h.run(h.PRINT, "rec.zst", "--details")


@pytest.mark.parametrize("ruby", [i.RUBIES[0], i.RUBIES[-1]])
def test_figures_inside_the_program(ruby):
    code = AGES + """Heaptrack.quiet { Thread.new { Fiddle.malloc(200_000) }.join; Fiddle.malloc(7_000_000) }
      Heaptrack.mark('größe'); totals = [Heaptrack.total_bytes_allocated, Heaptrack.total_bytes_freed]
      500.times { |n| eval('Fiddle.malloc(10)', nil, "généré#{n}") }
      rows = Heaptrack.each.to_a; large = Heaptrack.each(900_000).to_a; Heaptrack.clear; Fiddle.free(blocks.pop)
      puts JSON.generate([Heaptrack.recording?, rows, large, totals, Heaptrack.each.map(&:first)])"""
    process = h.record(ruby, *WITH_API[1:], "-e", code, env=UTF8).succeeds()
    recording, rows, large, (allocated, freed), after_clear = json.loads(process.out)
    assert recording and large == rows[:1] and "-e:2" not in after_clear
    # Ruby adds a few small blocks of its own, the first time that it runs a line.
    assert large == [["-e:2", pytest.approx(1_000_000, abs=2000), pytest.approx(8, abs=5), 2, 7, 5]]
    assert {f"généré{n}:1" for n in range(500)} <= {row[0] for row in rows}
    assert 3_200_000 <= allocated < 5_000_000 and 2_000_000 <= freed < 3_000_000
    sizes = i.stacks_by_size()
    assert sizes[200_000] and not sizes[7_000_000] and "#mark größe\n" in h.text_of()


def test_module_is_inert_without_heaptrack():
    code = """Heaptrack.clear; Heaptrack.mark('a')
      p Heaptrack.recording?, Heaptrack.each.to_a, Heaptrack.total_bytes_freed
      p Heaptrack.quiet { 7 }, defined?(Fiddle)"""
    process = h.Process(*WITH_API, "-e", code).succeeds()
    assert (process.out.split(), process.err) == (["false", "[]", "0", "7", "nil"], "")


@h.needs_root
def test_module_follows_attach_and_detach():
    code = """$stdout.sync = true; puts 'READY'; sleep 0.01 until Heaptrack.recording?
      kept = 'x' * 700_000; puts Heaptrack.each.first[0]; sleep 0.01 while Heaptrack.recording?; p kept.size"""
    target = h.Process(*WITH_API, "-e", code).ready()
    client = h.attach(target.pid)
    h.wait_for(lambda: "-e:2" in target.out, "figures")
    h.detach(client)
    assert target.succeeds().out.split() == ["READY", "-e:2", "700000"]


def test_unknown_version_gets_a_note():
    h.record(h.build("future_ruby.c")).succeeds()
    assert "Stacks have no Ruby frames" in h.run(h.PRINT, "rec.zst")
    h.expect(main=(1, 1000))
