"""--watch in a pseudo-terminal, against recordings in progress."""
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

from harness import PRINT, Process, build, record, run, wait_for
from made_up import TextRecording, server
from made_up_runs import MadeUpProcess

pyte = pytest.importorskip("pyte")


class Terminal:
    def __init__(self, *words, columns=120, lines=24):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(columns, lines)
        self.stream = pyte.ByteStream(self.screen)
        self.resize(columns, lines)
        self.modes = termios.tcgetattr(self.slave)
        self.process = Process(PRINT, "--watch", *words, stdin=self.slave, stdout=self.slave,
                               env={"TERM": "linux", "LC_ALL": "C.UTF-8"})

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def shows(self, pattern):
        deadline = time.monotonic() + 20
        while not re.search(pattern, text := "\n".join(self.screen.display)):
            assert time.monotonic() < deadline, f"no {pattern} in:\n{text}\n{self.process.err}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.stream.feed(os.read(self.master, 65536))

    def press(self, keys):
        os.write(self.master, keys.encode())

    def ends_cleanly(self):
        self.process.succeeds(20)
        assert termios.tcgetattr(self.slave) == self.modes


def start_recording():
    recorder = record(build("leak_on_request.c"), stdin=subprocess.PIPE, bufsize=0)
    wait_for(Path("rec.zst").exists, "recording")
    return recorder, recorder.popen.stdin


def test_follows_a_recording_without_reading_old_chunks_again():
    recorder, requests = start_recording()
    terminal = Terminal("rec.zst")
    requests.write(b"aaa")
    terminal.shows(r"recording: \S*leak_on_request(.|\n)* 3\.00 MB .* leak_large")
    old_bytes = Path("rec.zst").stat().st_size
    requests.write(b"f")
    terminal.shows(r"live 2\.00 MB")

    # Reading any old chunk again, even the one with the peak, would now fail. Their last checksum names the file.
    with open("rec.zst", "r+b") as file:
        file.write(bytes(old_bytes - 8))
    requests.write(b"b")
    terminal.shows(r"live 2\.10 MB in 1,002 blocks(.|\n)*2\.00 MB .* 3\.00 MB .* leak_large.*\n *100 kB .* leak_many")
    assert "incomplete" not in "".join(terminal.screen.display)
    requests.close()
    recorder.succeeds()
    terminal.shows(r"ended \(exit 0\)")
    terminal.press("q")
    terminal.ends_cleanly()


def test_keys_sort_select_and_open_a_stack():
    terminal = Terminal(server().save("rec.txt"))
    terminal.shows(r"\*LIVE.*\n.*load_config.*\n.*copy_text")
    terminal.press("p")
    terminal.shows(r"\*PEAK.*\n.*9\.00 MB .*resize_image")
    terminal.press("g")
    terminal.shows(r"\*GROWTH.*\n.*\+100 kB/s .*copy_text")
    terminal.press("lj\n")
    terminal.shows(r"Largest of 2 stacks: 1\.00 MB live.*\n +copy_text .*\n +handle .*\n +serve .*\n +main ")
    terminal.press("\n ")
    terminal.shows(r"paused(.|\n)*resize_image")
    terminal.process.popen.send_signal(signal.SIGINT)
    terminal.ends_cleanly()


def test_rates_are_those_of_the_latest_reading():
    recording = TextRecording().allocate("main;load", 5000).time(1000)
    terminal = Terminal(recording.save("rec.txt", finished=False))
    terminal.shows(r"5\.00 kB +- +- +5\.00 kB +- +1 +-  load")
    known = len(recording.lines)
    with open("rec.txt", "a") as file:
        file.write("\n".join([*recording.allocate("main;serve", 100, times=30).time(3000).lines[known:], ""]))
    terminal.shows(r"5\.00 kB +- .* load.*\n +3\.00 kB \+1\.50 kB/s .* 15 +30 +-  serve")


def test_narrow_terminals_keep_the_names_and_names_stay_text():
    recording = TextRecording("./a\x1b[2J").allocate("main;" + "x" * 200 + "größe\x1b]0.title\x07", 100).time(10)
    terminal = Terminal(recording.save("rec.txt"))
    terminal.shows(r"a\\x1b\[2J(.|\n)*TEMPORARY  SITE.*\n.*xgröße\\x1b\]0.title\\x07 \(a.c:4\) *\n +\n")
    for columns, lines in (1, 1), (40, 10):
        terminal.resize(columns, lines)
        terminal.process.popen.send_signal(signal.SIGWINCH)
    terminal.shows(r"\*LIVE  SITE.*\n +100 B  \.\.\..*x07 \(a.c:4\)")
    terminal.press("q")
    terminal.ends_cleanly()


def test_starts_over_when_the_file_is_replaced_and_ends_with_its_terminal():
    terminal = Terminal(server().save("rec.txt"))
    terminal.shows("load_config")
    os.replace(TextRecording().allocate("main;second_run", 70).time(10).save("next.txt"), "rec.txt")
    terminal.shows(r"live 70 B(.|\n)*second_run")
    # A longer recording in the same file, as when the program is run again.
    longer = Path(server().save("next.txt")).read_bytes()
    with open("rec.txt", "r+b", buffering=0) as file:
        terminal.press(" ")
        terminal.shows("paused")
        file.write(longer)
    terminal.press(" ")
    terminal.shows(r"live 3\.00 MB")
    os.close(terminal.master)
    assert terminal.process.wait(20) == 0


def test_prints_plain_views_into_a_pipe_until_the_recording_ends():
    recorder, requests = start_recording()
    watcher = Process(PRINT, "--watch", "rec.zst")
    requests.write(b"a")
    wait_for(lambda: "live 1.00 MB" in watcher.out, "first view")
    requests.write(b"a")
    requests.close()
    recorder.succeeds()
    last_view = watcher.succeeds(20).out.split("ended (exit 0)")[1]
    assert "live 2.00 MB" in last_view and "\x1b" not in watcher.out


def test_does_not_wait_for_ever_on_a_cut_recording():
    assert "no news for" in run(PRINT, "--watch", server().save("rec.txt", finished=False), seconds=20)


@pytest.mark.parametrize("path", ["absent.zst", ".", "notes.txt"])
def test_refuses_what_is_not_a_recording(path):
    Path("notes.txt").write_text("These are no records.\n")
    watcher = Process(PRINT, "--watch", path)
    assert watcher.wait(20) == 1 and path in watcher.err


@pytest.mark.parametrize("is_removed, cause", [(False, "are outside this view"), (True, "have been removed")])
def test_the_older_files_of_a_process_that_rotated_earlier_are_not_called_removed(is_removed, cause):
    early, late = (MadeUpProcess("app", number).allocate("hold", 1000).until(ms).rotate().until(70_000).end()
                   for number, ms in ((1, 60_000), (2, 62_000)))
    if is_removed:
        early.paths[0].unlink()
    view = run(PRINT, "--watch", "app")
    assert re.findall(r"may lack (.*)\.", view) == [f"1 recording whose older files {cause}"]
