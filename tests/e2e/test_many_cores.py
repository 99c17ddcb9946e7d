"""What the collector does on a machine with many cores: it mixes lanes on a second thread, and has times as tickets."""
import subprocess
from pathlib import Path

import pytest

import harness as h

CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
BEST_TICKETS = "times" if CLOCK_SOURCE.exists() and CLOCK_SOURCE.read_text() == "tsc\n" else "count"


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setenv("HEAPTRACK_MANY_CORES", "1")


def build():
    return h.build("many_cores.c", f"-I{h.ROOT}")


def expect_exact_figures(program):
    """Returns what the tickets were."""
    holds, tickets = program.out.split()[1:]
    h.expect(trade=(640000, 0), leak=(640, 6400), hold=(int(holds), 0))
    h.expect_cost("peak", hold=100000)
    return tickets


def test_figures_and_peak_are_exact():
    assert expect_exact_figures(h.record(build()).succeeds()) == BEST_TICKETS
    assert h.report()["warnings"] == []


def test_figures_and_peak_are_exact_with_few_cores_too(monkeypatch):
    monkeypatch.delenv("HEAPTRACK_MANY_CORES")
    expect_exact_figures(h.record(build()).succeeds())


def test_tickets_change_between_count_and_times():
    assert expect_exact_figures(h.record(build(), "switch").succeeds()) == BEST_TICKETS


@pytest.mark.default_mechanisms("the FIFO needs no room")
def test_mlockall_moves_the_recording_from_times_to_the_fifo():
    calls = int(h.record(h.build("locks_while_busy.c"), "late").succeeds().out)
    h.expect(before=(1, 0), after=(1, 200), busy=(calls, 0))
    assert h.report()["complete"] and h.report()["warnings"] == []


def test_addresses_that_are_reused_during_a_realloc():
    h.record(h.build("cross_thread.c"), flags=["--replayable"]).succeeds()
    h.expect(produce=(400000, 0), regrow=(400000, 0), leak_racing=(8000, 8800000), leak_final=(8, 32776))
    assert h.report()["warnings"] == []


@pytest.mark.parametrize("how", ["prctl", "syscall"])
def test_threads_that_may_not_read_the_cycle_counter(how):
    assert expect_exact_figures(h.record(build(), how).succeeds()) == BEST_TICKETS


@h.needs_root
@pytest.mark.unsanitized("it attaches")
def test_attach_to_threads_that_may_not_read_the_cycle_counter():
    program = h.Process(build(), "early", stdin=subprocess.PIPE).ready()
    client = h.attach(program.pid)
    program.popen.stdin.close()
    program.succeeds()
    client.succeeds()
    assert expect_exact_figures(program) == "count"
