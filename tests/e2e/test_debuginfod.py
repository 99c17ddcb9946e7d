"""--debuginfod, against elfutils' server. That listens on every interface, so it gets a network with only loopback."""
import shutil
import socket
from pathlib import Path

import pytest

from harness import HEAPTRACK, PRINT, PYTHON, Process, needs, needs_root, report, run, wait_for

pytestmark = needs("debuginfod")

SOURCE = """#include <stdlib.h>
void *kept;
static void hidden(void) { kept = malloc(900); }
int main(void) { hidden(); }
"""
WITH_LOOPBACK = """import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])"""


def environment(port, cache="cache"):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": str(Path(cache).resolve()),
            "no_proxy": "*"}


def top_name(file="rec.zst"):
    return next(site["name"] for site in report(file=file)["sites"] if site["leaked_bytes"] == 900)


@pytest.fixture(autouse=True)
def stripped_program():
    Path("app.c").write_text(SOURCE)
    Path("served").mkdir()
    run("cc", "-g", "-Wl,--build-id", "app.c", "-o", "served/app")
    run("strip", "served/app", "-o", "app")


@pytest.fixture
def silent_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@needs_root
@needs("unshare", "nsenter", "dwz")
def test_names_are_fetched_after_a_run_and_for_an_old_recording():
    twin = shutil.copy("served/app", "twin")
    run("dwz", "-m", "served/shared.debug", "-M", "/nowhere/shared.debug", "served/app", twin)
    server = Process("unshare", "--net", PYTHON, "-c", WITH_LOOPBACK, "debuginfod", "-p", "8002", "-d", "index.sqlite",
                     "-c", "1", "-F", "served", env={"DEBUGINFOD_URLS": ""})
    wait_for(lambda: "started http server" in server.out + server.err, "server")
    inside = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]

    def is_served(file):
        shutil.rmtree("probe", ignore_errors=True)
        return Process(*inside, "debuginfod-find", "debuginfo", file, env=environment(8002, "probe")).wait() == 0

    wait_for(lambda: is_served("./app") and is_served("./served/shared.debug"), "index")
    client = Process(*inside, HEAPTRACK, "--debuginfod", "-o", "rec", "sh", "-c", "./app; exit 7",
                     env=environment(8002))
    assert client.wait() == 7
    assert "debuginfod gave 2 debug files" in client.err and "no server has its debug file" in client.err
    assert top_name("rec.children") == "hidden (app.c:3)"

    run(HEAPTRACK, "--raw", "-o", "old", "./app")
    Path("app").unlink()
    run(*inside, HEAPTRACK, "--debuginfod", "--interpret", "old.zst", env=environment(8002, "fresh"))
    assert top_name("old.zst") == "hidden (app.c:3)"


def test_a_silent_server_costs_only_the_time_limit(silent_server):
    variables = environment(silent_server.getsockname()[1])
    client = Process(HEAPTRACK, "--debuginfod=300ms", "-o", "rec", "./app", env=variables)
    assert "gave up after 300 ms" in client.succeeds().err
    assert top_name().startswith("app+0x")


def test_nothing_is_fetched_unless_asked(silent_server):
    variables = environment(silent_server.getsockname()[1])
    run(HEAPTRACK, "-o", "rec", "./app", env=variables)
    run(HEAPTRACK, "--interpret", "rec.zst", env=variables)
    advice = " ".join(run(PRINT, "rec.zst", env=variables).split())
    assert "app has no symbols. Build it with -g" in advice and "--debuginfod" in advice
    with pytest.raises(BlockingIOError):
        silent_server.accept()


def test_without_a_server_it_says_what_to_set():
    client = Process(HEAPTRACK, "--debuginfod", "-o", "rec", "./app", env={"DEBUGINFOD_URLS": ""})
    assert "set DEBUGINFOD_URLS" in client.succeeds().err
