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
