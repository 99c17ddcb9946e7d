"""The search for leaks in a process that a signal ends."""
import os
import signal

import pytest

import harness as h

pytestmark = h.needs_root


def start(way):
    return h.record(h.build("dies_by_signal.c"), way, flags=["--find-leaks"])


def expect_end(client, status, lost_bytes):
    assert client.wait() == status, client.err
    report = h.report()
    assert report["totals"]["lost_bytes"] == lost_bytes and not report["warnings"]


@pytest.mark.parametrize("way, number", [("abort", signal.SIGABRT), ("assert", signal.SIGABRT),
                                         ("kill", signal.SIGTERM)])
def test_a_signal_from_the_program_itself(way, number):
    expect_end(start(way), 128 + number, 1000)


def test_ctrl_c_with_a_handler_that_raises_it_again():
    client = start("handler").ready()
    os.killpg(client.pid, signal.SIGINT)
    expect_end(client, 128 + signal.SIGINT, 1000)


@pytest.mark.parametrize("way", ["waits", "first_thread_blocks"])
def test_a_signal_sent_to_heaptrack(way):
    client = start(way).ready()
    os.kill(client.pid, signal.SIGTERM)
    expect_end(client, 128 + signal.SIGTERM, 1000)


def test_sigcont_that_follows_at_once_does_not_cut_the_search_short():
    client = start("many_threads").ready()
    os.kill(client.pid, signal.SIGTERM)
    os.kill(client.pid, signal.SIGCONT)
    expect_end(client, 128 + signal.SIGTERM, 1000)


def test_blocked_signals_leave_a_search_for_the_fatal_one():
    expect_end(start("reloads"), 128 + signal.SIGTERM, 3000)


def test_blocks_that_come_after_the_search_are_mentioned():
    assert start("unblocks_later").wait() == 128 + signal.SIGHUP
    report = h.report()
    assert report["totals"]["lost_bytes"] == 1000
    assert any("when 1.50 kB was live in 2 blocks" in note for note in report["notes"])


def test_no_loss_in_a_shell_is_not_claimed_for_its_running_child():
    client = h.record("/bin/sh", "-c", f"{h.build('dies_by_signal.c')}; true", flags=["--find-leaks"]).ready()
    os.kill(client.pid, signal.SIGTERM)
    assert client.wait() == 128 + signal.SIGTERM
    os.killpg(client.pid, signal.SIGKILL)
    assert "no block is lost in this process" in client.err


def test_a_program_that_survives_its_signal_is_searched_again():
    expect_end(start("survives"), 0, 3000)


def test_a_search_that_the_program_outlives_is_said_to_be_old():
    assert "when a signal was expected to end the process; it ran on" in start("exits_unseen").succeeds().err


def test_a_signal_that_leaves_no_time_is_explained():
    client = start("waits").ready()
    os.killpg(client.pid, signal.SIGINT)
    assert client.wait() == 128 + signal.SIGINT
    warning, = h.report()["warnings"]
    assert "lost blocks are unknown" in warning and "send the signal to heaptrack" in warning
