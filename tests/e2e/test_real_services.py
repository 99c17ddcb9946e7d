"""Attaching to all processes of nginx and PostgreSQL while they serve requests on loopback."""
import concurrent.futures
import os
import re
import signal
import socket
import tempfile
import threading
import urllib.request
from pathlib import Path

import pytest

import attaching as a
import harness as h

NGINX = Path("/usr/sbin/nginx")
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=Path("/absent/postgres")).parent
NOBODY = dict(user=65534, group=65534, extra_groups=[])
pytestmark = h.needs_root


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def recordings_of(pids):
    return [file for file in h.recordings()[1:] if int(file.name.split(".")[-2]) in pids]


class Load:
    """Requests from several threads. Any failure is raised when it ends."""

    def __init__(self, url):
        self.answers, self.stop = [], threading.Event()
        self.pool = concurrent.futures.ThreadPoolExecutor()
        self.clients = [self.pool.submit(self.request, url) for _ in range(3)]

    def request(self, url):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while not self.stop.is_set():
            with opener.open(url, timeout=60) as response:
                self.answers.append(int(response.read()))

    def wait_for_answers(self, count):
        goal = len(self.answers) + count
        h.wait_for(lambda: len(self.answers) >= goal, "answers", 60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.pool.shutdown()
        for client in self.clients:
            client.result()


@h.needs(str(NGINX))
@pytest.mark.parametrize("transport", ["shared", "fifo"])
def test_nginx(transport):
    port = free_port()
    folders = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path("nginx.conf").write_text(f"""
        daemon off; user nobody nogroup; worker_processes 3; pid nginx.pid; events {{}}
        http {{ {folders} access_log off; server {{ listen 127.0.0.1:{port}; return 200 $pid; }} }}""")
    master = h.Process(NGINX, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr")
    h.wait_for(lambda: len(a.children(master.pid)) == 3 and all(
        "worker" in Path(f"/proc/{pid}/cmdline").read_text() for pid in a.children(master.pid)), "workers", 60)
    workers = set(a.children(master.pid))
    with Load(f"http://127.0.0.1:{port}/") as load:
        load.wait_for_answers(20)
        client = h.attach(master.pid, flags=["--tree", f"--transport={transport}"])
        # Each thread may have had one request under way.
        unrecorded = len(load.answers) + len(load.clients)
        load.wait_for_answers(200)
    assert "and 3 more" in client.err
    os.kill(master.pid, signal.SIGHUP)
    h.wait_for(lambda: len(set(a.children(master.pid)) - workers) == 3, "new workers", 60)
    successors = set(a.children(master.pid)) - workers
    h.wait_for(lambda: len(recordings_of(successors)) == 3, "recordings of the new workers", 60)
    os.kill(master.pid, signal.SIGQUIT)
    assert master.succeeds().err == "" and "refused" not in client.succeeds().err
    assert len(recordings_of(workers)) == 3 and set(load.answers) <= workers
    for worker in workers:
        calls = h.under("ngx_http_create_request", h.stacks("allocations", recordings_of([worker])))
        assert load.answers[unrecorded:].count(worker) <= calls <= 2 * load.answers.count(worker)


@pytest.fixture
def postgres():
    """A server with pgbench's tables, and the options with which to connect to it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY["user"], NOBODY["group"])
        h.run(POSTGRES / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "test", "data",
              cwd=folder, **NOBODY)
        server = h.Process(POSTGRES / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F",
                           "-c", "autovacuum=off", "-c", "shared_buffers=16MB", cwd=folder, **NOBODY)
        try:
            h.wait_for(lambda: "ready to accept" in server.err, "start", 120)
            address = "-h", "127.0.0.1", "-p", port, "-U", "test", "postgres"
            h.run(POSTGRES / "pgbench", "-i", *address)
            yield server, address
        finally:
            server.popen.send_signal(signal.SIGQUIT)
            server.wait()


@h.needs(str(POSTGRES / "postgres"))
def test_postgresql(postgres):
    server, address = postgres

    def ask(query):
        return [int(word) for word in h.run(POSTGRES / "psql", "-XAtc", query, *address).split()]

    def transactions():
        return ask("select count(*) from pgbench_history")[0]

    load = h.Process(POSTGRES / "pgbench", "-n", "-c", 4, "-T", 600, *address)
    h.wait_for(transactions, "transactions", 60)
    backends = ask("select pid from pg_stat_activity where application_name = 'pgbench'")
    client = h.attach(server.pid, flags=["--tree"])
    assert int(re.search(r"and (\d+) more", client.err)[1]) > len(backends) == 4
    goal = transactions() + 200
    h.run(POSTGRES / "pgbench", "-n", "--connect", "-t", 10, *address)
    h.wait_for(lambda: transactions() >= goal, "transactions", 60)
    assert load.popen.poll() is None
    load.popen.terminate()
    load.wait()
    assert ask("select (select sum(abalance) from pgbench_accounts) - (select sum(delta) from pgbench_history)") == [0]
    os.kill(server.pid, signal.SIGINT)
    assert "terminated by signal" not in server.succeeds().err
    assert "refused" not in client.succeeds().err, client.err
    files = recordings_of(backends)
    assert len(files) == 4 and len(h.recordings()) > 20
    assert all(h.report(file=file)["complete"] for file in files)
    assert h.under("PostgresMain", h.stacks("allocations", files)) >= 100
