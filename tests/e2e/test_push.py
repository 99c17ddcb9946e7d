"""heaptrack-export --push and heaptrack --push, against a stand-in for Pyroscope."""
import base64
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import harness as h
from made_up import Recording, TextRecording, leaking
from pyroscope import CLOSE, HANG, Pyroscope

CREDENTIALS = "HEAPTRACK_PUSH_CREDENTIALS"


def finished(path=None):
    """A recording that ended long ago, so the exporter sends one profile and exits."""
    path = path or leaking(cache=1000)
    os.utime(path, (0, 0))
    return path


def upload(server, *words, path=None, **options):
    return h.Process(h.EXPORT, finished(path), "--from-start", "--push", server.url, *words, **options)


def follow(server, path, *words):
    exporter = h.Process(h.EXPORT, path, "--push", server.url, "--every", "100ms", *words)
    h.wait_for(lambda: "following" in exporter.err, "start")
    return exporter


def stop(exporter):
    os.kill(exporter.pid, signal.SIGTERM)
    return exporter.succeeds()


def ask(recorder, requests):
    recorder.popen.stdin.write(requests.encode())
    recorder.popen.stdin.flush()


def test_one_command_pushes_each_allocation_once_across_rotation_children_and_restarts():
    h.build("steady.c")
    for _ in range(2):
        with Pyroscope() as server:
            h.record("sh", "-c", "./steady 30 & ./steady 60; wait", name="app",
                     flags=["--rotate", "200ms", "--push", server.url, "--every", "100ms", "--service", "shop",
                            "--label", "env=a b&c=%", "--tenant", "team-1"]).succeeds()
            h.wait_for(lambda: server.total("alloc_objects", "steady_leak") >= 90, "last profile")
        assert server.total("alloc_objects", "steady_temp", process="steady", thread="steady") == 90_000
        assert server.total("alloc_space", "steady_leak") == 90_000
        assert {(request.query["name"], request.headers["X-Scope-OrgID"]) for request in server.requests} == {
            ("shop{env=a b&c=%}", "team-1")}
        ends = [profile.time_ms + profile.duration_ms for profile in server.profiles]
        assert all(end <= following.time_ms for end, following in zip(ends, server.profiles[1:]))


@pytest.mark.parametrize("flags", [[], ["--exec"]])
def test_an_exec_moves_a_file_without_doubling_it(flags):
    h.build("steady.c")
    with Pyroscope() as server:
        recorder = h.record("bash", "-c", "read; exec ./steady 3", stdin=subprocess.PIPE,
                            flags=[*flags, "--push", server.url, "--every", "100ms"])
        h.wait_for(lambda: server.total("alloc_objects"), "profile of the shell")
        ask(recorder, "\n")
        recorder.succeeds()
        h.wait_for(lambda: server.latest("inuse_space", "steady_leak") == 3000, "last profile")
    assert server.total("alloc_objects") == h.report("--children")["totals"]["allocations"]


@h.needs_root
@pytest.mark.unsanitized("attaches")
def test_an_attach_pushes_too():
    target = h.Process(h.build("leak_on_request.c"), stdin=subprocess.PIPE)
    h.wait_until_reading_input(target.pid)
    with Pyroscope() as server:
        client = h.attach(target.pid, flags=["--push", server.url, "--every", "100ms"])
        ask(target, "aa")
        h.wait_for(lambda: server.latest("inuse_space", "leak_large") == 2_000_000, "profile")
        h.detach(client)
    assert server.total("alloc_objects", "leak_large") == 2 and "attaching" in server.profiles[-1].comments[0]
    assert server.requests[0].query["name"] == "leak_on_request{}"


def test_allocations_are_deltas_and_a_restart_counts_nothing_twice():
    recorder = h.record(h.build("leak_on_request.c"), name="app", flags=["--rotate", "300ms"], stdin=subprocess.PIPE)
    h.wait_for(Path("app").exists, "folder")
    with Pyroscope() as server:
        exporter = follow(server, "app")
        for count in 1, 2:
            ask(recorder, "a")
            h.wait_for(lambda: server.latest("inuse_objects", "leak_large") == count, "snapshot")
        stop(exporter)
        exporter = follow(server, "app")
        ask(recorder, "afb")
        h.wait_for(lambda: server.latest("inuse_objects", "leak_many") == 1000, "snapshot")
        stop(exporter)
    assert (server.total("alloc_objects", "leak_large"), server.latest("inuse_objects", "leak_large")) == (3, 2)
    live = [profile.total("inuse_objects", "leak_large") for profile in server.profiles]
    assert 0 not in live[live.index(1):] and "earlier allocations are left out" in exporter.err


def test_sampled_deltas_add_up_to_the_report():
    with Pyroscope() as server:
        h.record(h.build("steady.c"), 150, flags=["--sample=20kB", "--push", server.url, "--every", "100ms"]).succeeds()
        totals = h.report()["totals"]
        h.wait_for(lambda: server.total("alloc_space") == totals["allocated_bytes"], "last profile")
    assert abs(server.total("alloc_objects") - totals["allocations"]) <= 3


def test_a_large_profile_fits_the_default_limits():
    recording = TextRecording().allocate(";".join(f"f{depth}" for depth in range(1200)), 10**6)
    for number in range(17_000):
        recording.allocate(f"main;{'long' * 20}_{number};site", 10)
    with Pyroscope() as server:
        upload(server, path=recording.time(10).save("rec.txt")).succeeds()
    assert server.profiles[0].totals() == [17_001, 1_170_000] * 2 and server.total("inuse_space", "site") == 170_000


def test_what_may_pass_is_sent_again_after_a_growing_wait():
    with Pyroscope(CLOSE, 408, (429, "", {"Retry-After": "3"})) as server:
        exporter = upload(server).succeeds()
    assert len({(str(request.query), request.body) for request in server.requests}) == 1 and len(server.profiles) == 1
    waits = [later.at - earlier.at for earlier, later in zip(server.requests, server.requests[1:])]
    assert all(wait >= least - 0.01 for wait, least in zip(waits, [0.5, 1, 3], strict=True))
    assert "answered 429; trying again" in exporter.err and "dropped" not in exporter.err


def test_a_server_that_is_down_at_first_gets_everything():
    server = Pyroscope(503)
    exporter = upload(server)
    h.wait_for(lambda: "cannot push" in exporter.err, "complaint")
    with server:
        exporter.succeeds()
    assert server.total("alloc_space") == 1000


def test_a_hung_server_costs_the_oldest_profiles_and_they_are_accounted_for():
    with Pyroscope(HANG, usual_answer=CLOSE) as server:
        recorder = h.record(h.build("leak_on_request.c"), flags=["--push", server.url, "--every", "100ms"],
                            stdin=subprocess.PIPE)
        ask(recorder, "a")
        h.wait_for(lambda: server.requests, "request")
        ask(recorder, "b")
        h.wait_for(lambda: "timed out" in recorder.err and "the queue is full" in recorder.err, "full queue", 120)
        server.usual_answer = 200
        h.wait_for(lambda: len(server.profiles) > 64, "recovery", 120)
        recorder.popen.stdin.close()
        recorder.succeeds()
    dropped = re.findall(r"dropped .* with ([\d,]+) allocations? of .*: the queue is full", recorder.err)
    assert dropped and server.total("alloc_objects") + sum(int(count.replace(",", "")) for count in dropped) == (
        h.report()["totals"]["allocations"])


def test_a_dead_server_changes_neither_the_recording_nor_the_status():
    server = Pyroscope()
    recorder = h.record(h.build("steady.c"), 5, flags=["--push", server.url]).succeeds()
    h.wait_for(lambda: "dropped 1 profile" in recorder.err, "account")
    server.server_close()
    h.expect(steady_temp=(5000, 0))


@pytest.mark.parametrize("status, advice", [(400, ""), (401, "--credentials"), (413, "smaller"), (422, ""),
                                            (307, "redirections")])
def test_a_refusal_is_not_sent_again(status, advice):
    with Pyroscope((status, "no \x1b[2J way\nsecond line", {"Location": "/elsewhere"})) as server:
        exporter = upload(server, "-q")
        assert exporter.wait() == 1
    assert len(server.requests) == 1 and advice in exporter.err and exporter.err.count("\n") == 1
    assert re.search(rf"dropped 1 profile .* 1 allocation of 1.00 kB: .* {status} \(no \\x1b\[2J way\)", exporter.err)


def test_profiles_shrink_when_the_server_finds_them_too_large():
    recording = Recording()
    for number in range(800):
        recording.allocate(recording.kind(10, "main", f"site_{number}"))
    with Pyroscope(200, 413) as server:
        recording.save(end=None)
        os.utime("rec.zst", (2**32, 2**32))  # It then counts as just written.
        follow(server, "rec.zst", "--every", "300ms")
        profiles = server.profiles
        h.wait_for(lambda: profiles and profiles[-1].size <= profiles[0].size / 2, "smaller profile", 120)
    assert server.latest("inuse_space") == 8000


@pytest.mark.parametrize("secret, header", [
    ("user:hunter2 é", "Basic " + base64.b64encode("user:hunter2 é".encode()).decode()),
    ("user:hunter22", "Basic dXNlcjpodW50ZXIyMg=="), ("glc_hunter2", "Bearer glc_hunter2")])
def test_credentials_are_sent_and_never_shown(secret, header):
    Path("secret").write_text(secret + "\n")
    with Pyroscope(usual_answer=(401, f"unknown: {header}", {})) as server:
        for exporter in upload(server, "--credentials", "secret"), upload(server, env={CREDENTIALS: secret}):
            assert exporter.wait() == 1 and "401" in exporter.err and "unknown" not in exporter.err
    assert [request.headers["Authorization"] for request in server.requests] == [header] * 2


def test_credentials_are_read_again():
    Path("secret").write_text("first")
    with Pyroscope(usual_answer=503) as server:
        exporter = upload(server, "--credentials", "secret")
        h.wait_for(lambda: server.requests, "request")
        Path("secret").write_text("second")
        server.usual_answer = 200
        exporter.succeeds()
    assert server.requests[-1].headers["Authorization"] == "Bearer second"


def test_credentials_reach_neither_the_program_nor_any_command_line():
    with Pyroscope() as server:
        recorder = h.record("sh", "-c", "env; read line", flags=["--push", server.url, "--every", "100ms"],
                            env={CREDENTIALS: "hunter2"}, stdin=subprocess.PIPE)
        h.wait_for(lambda: server.profiles, "profile")
        pids = [recorder.pid, *Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()]
        shown = b"".join(Path(f"/proc/{pid}/{file}").read_bytes() for pid in pids for file in ("cmdline", "environ"))
        ask(recorder, "\n")
        recorder.succeeds()
    assert b"heaptrack-export\0" in shown and b"hunter2" not in shown and CREDENTIALS not in recorder.out
    assert server.requests[0].headers["Authorization"] == "Bearer hunter2"


@h.needs("openssl")
@pytest.mark.parametrize("name, trusted", [("IP:127.0.0.1", True), ("IP:127.0.0.1", False), ("DNS:a.invalid", True)])
def test_tls_is_verified(name, trusted):
    h.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
          "/CN=test", "-addext", f"subjectAltName={name}", "-keyout", "key.pem", "-out", "ca.pem")
    Path("both.pem").write_text(Path("key.pem").read_text() + Path("ca.pem").read_text())
    with Pyroscope(certificate="both.pem") as server:
        exporter = upload(server, *(["--ca-file", "ca.pem"] if trusted else []))
        h.wait_for(lambda: "certificate" in exporter.err or server.profiles, "outcome")
    assert len(server.requests) == (trusted and name.startswith("IP"))


@pytest.mark.parametrize("words, complaint", [
    (["--push", "ftp://127.0.0.1"], "http://"), (["--push", "127.0.0.1:1"], "http://"),
    (["--push", "http://user:hunter2@127.0.0.1:1"], "--credentials"), (["--credentials", "user:hunter2"], "No such"),
    (["--credentials", "rec.zst"], "one line"), (["--label", "env"], "KEY=VALUE"), (["--label", "a-b=c"], "KEY=VALUE"),
    (["--label", "a=b},c=d"], "commas"), (["--label", "a=1", "--label", "a=2"], "twice"),
    ([f"--label=k{number}=v" for number in range(21)], "up to 20"), (["--service", "a{b"], "--service"),
    (["--tenant", "a\r\nX: y"], "--tenant"), (["--every", "0"], "--every"), (["--ca-file", "absent"], "absent")])
def test_wrong_options_are_refused_before_anything_runs(words, complaint):
    with Pyroscope() as server:
        exporter = upload(server, *words)
        for command in exporter, h.record("touch", "ran", name="new", flags=["--push", server.url, *words]):
            assert command.wait() == 2 and complaint in command.err and command.err.count("\n") == 1
            assert "hunter2" not in command.err
    assert not server.requests and not Path("ran").exists()


def test_with_best_effort_the_program_runs_without_pushing():
    recorder = h.record("touch", "ran", flags=["--best-effort", "--push", "nonsense"]).succeeds()
    assert "nothing is pushed" in recorder.err and Path("ran").exists()


@pytest.mark.unsanitized("links more libraries")
def test_only_the_exporter_links_the_network_libraries():
    programs = [path for folder in (h.BUILD / "bin", h.PRIVATE) for path in folder.glob("*heaptrack*")]
    assert [path for path in programs if re.search("libcurl|libmicrohttpd", h.run("readelf", "-d", path))] == [h.EXPORT]
