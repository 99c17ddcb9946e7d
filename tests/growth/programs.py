"""The labelled programs, and how each is recorded. The labels are model-labelled, by the construction of each one."""
import contextlib
import http.client
import random
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

HERE = Path(__file__).resolve().parent


@dataclass
class Setting:
    heaptrack: Path
    tools: Path  # Holds what was compiled.
    folder: Path  # The program's own; its recording is rec.zst.
    seed: int


@dataclass
class Program:
    name: str
    grows: str  # Matches the name of each site that grows by design; empty for a healthy program.
    record: Callable[[Setting], None]
    held_out: bool = False


def compile_tools(folder: Path) -> None:
    for output, *words in (("shapes", "-pthread", *map(str, sorted(HERE.glob("shapes/*.c")))),
                           ("leaky_writev", "-shared", str(HERE / "leaky_writev.c"))):
        subprocess.run(["cc", "-O1", "-g", "-D_GNU_SOURCE", "-fPIC", *words, "-o", folder / output], check=True)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a program did not get ready")
        time.sleep(0.05)


@contextlib.contextmanager
def running(setting: Setting, name: str, *command: object) -> Iterator["subprocess.Popen[bytes]"]:
    with (setting.folder / name).open("w") as log, \
            subprocess.Popen([str(word) for word in command], cwd=setting.folder, stdin=subprocess.PIPE, stdout=log,
                             stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def attached(setting: Setting, pid: int) -> Iterator[None]:
    with running(setting, "attach.log", setting.heaptrack, "-o", "rec", "-p", pid) as client:
        wait_for(lambda: "attached" in (setting.folder / "attach.log").read_text())
        yield
        client.send_signal(signal.SIGINT)
        client.wait(60)


def launch(setting: Setting, *command: object) -> None:
    with running(setting, "log", setting.heaptrack, "-o", "rec", *command) as process:
        if process.wait(300):
            raise RuntimeError((setting.folder / "log").read_text())


def shape(name: str, grows: bool, *flags: str, held_out: bool = False) -> Program:
    def record(setting: Setting) -> None:
        command = setting.tools / "shapes", name, setting.seed
        if not name.startswith("attached_"):
            return launch(setting, *flags, *command)
        with running(setting, "log", *command) as process:
            wait_for(lambda: "READY" in (setting.folder / "log").read_text())
            with attached(setting, process.pid):
                process.communicate(b"\n", 300)
    return Program(name + ("_sampled" if flags else ""), "^leak_" if grows else "", record, held_out)


def script(name: str, grows: str, *command: object) -> Program:
    return Program(name, grows, lambda setting: launch(setting, *command))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def server(setting: Setting, port: int, command: Sequence[object], before_attach: Callable[[], None] | None) \
        -> Iterator[None]:
    """Records the server while the caller loads it, and for two idle seconds after that."""
    launcher = [] if before_attach else [setting.heaptrack, "-o", "rec"]
    with running(setting, "log", *launcher, *command) as process, contextlib.ExitStack() as recording:
        wait_for(lambda: listens(port))
        if before_attach:
            before_attach()
            recording.enter_context(attached(setting, process.pid))
        time.sleep(0.5)
        yield
        time.sleep(2)


def redis(name: str, grows: str, command: Callable[[random.Random], str], *options: str, preload: int = 0,
          held_out: bool = False) -> Program:
    """With `preload`, that many commands come before an attach."""
    def record(setting: Setting) -> None:
        port, chance = free_port(), random.Random(setting.seed)

        def send(batches: int, pause_seconds: float) -> None:
            with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
                for _ in range(batches):
                    connection.sendall("".join(f"{command(chance)}\r\n" for _ in range(20)).encode() + b"PING\r\n")
                    while replies.readline() not in (b"+PONG\r\n", b""):
                        pass
                    time.sleep(pause_seconds)
        words = "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options
        with server(setting, port, words, (lambda: send(preload // 20, 0)) if preload else None):
            send(300, 0.01)
    return Program(name, grows, record, held_out)


NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; gzip on; gzip_types *; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
uwsgi_temp_path .; scgi_temp_path .; server {{ listen 127.0.0.1:{port}; root .; }} }}"""


def nginx(name: str, leaks: bool, attach: bool = False) -> Program:
    def record(setting: Setting) -> None:
        port = free_port()
        (setting.folder / "nginx.conf").write_text(NGINX.format(port=port))
        (setting.folder / "index.html").write_text("page " * 500)
        loader = ["/lib64/ld-linux-x86-64.so.2", "--preload", setting.tools / "leaky_writev"] if leaks else []
        words = *loader, "/usr/sbin/nginx", "-e", "stderr", "-p", setting.folder, "-c", "nginx.conf"
        with server(setting, port, words, (lambda: None) if attach else None):
            for _ in range(100):
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    for encoding in "gzip", "identity", "identity":
                        connection.request("GET", "/", headers={"Accept-Encoding": encoding})
                        connection.getresponse().read()
                        time.sleep(0.01)
    return Program(name, "^leak_" if leaks else "", record)


def set_one_of(keys: int, sizes: range = range(200, 201)) -> Callable[[random.Random], str]:
    return lambda chance: f"SET key:{chance.randrange(keys):09} {'v' * chance.choice(sizes)}"


LEAKING = """steady_leak tiny_leak_in_heavy_churn leak_then_idle leak_then_long_idle leak_after_long_idle
leak_then_heartbeat leak_in_two_loads leak_in_bursts late_leak leak_under_collector leak_under_collector_then_idle
doubling_array doubling_array_then_idle leak_freed_at_exit leak_beside_warm_up leaked_mappings leaked_shared_mappings
leaked_memfd_mappings attached_cache_and_leak attached_cache_and_leak_of_its_size attached_cache_of_many_sizes_and_leak
leak_in_threads_then_idle leak_on_rare_errors leak_under_rising_load leak_per_batch_then_idle
leak_in_one_phase_of_the_load attached_leak_then_idle leak_in_three_short_loads leak_after_a_slow_start
leak_under_falling_load leak_under_uneven_collector leaked_mappings_beside_a_pool attached_small_leak"""
HEALTHY = """load_then_serve slow_load_then_serve short_load_then_idle late_load warm_up warm_up_then_idle
random_warm_up full_cache_then_idle sawtooth slow_sawtooth_then_idle bursts backlog_that_drains connections_come_and_go
buffer_keeps_its_largest_size pool_of_mappings attached_full_cache attached_cache_of_many_sizes
attached_pool_of_mappings warm_up_in_steps cache_with_expiry cache_of_popular_keys load_that_swells_and_ebbs
reloaded_table attached_cache_then_idle warm_up_after_a_wait cache_that_is_flushed requests_of_uneven_length
two_warm_ups job_that_cleans_up attached_cache_of_large_entries"""
HELD_OUT_LEAKING = """leak_per_connection leak_in_a_short_hard_load leak_once_a_second
leak_with_a_full_cache_and_a_teardown leak_under_two_generations attached_leak_of_mappings"""
HELD_OUT_HEALTHY = """uneven_sawtooth pool_that_follows_its_load queue_with_a_slow_reader log_buffer_that_rotates
plugins_loaded_on_first_use attached_cache_of_tiny_entries"""
PYTHON, RUBY = ("/usr/bin/python3", HERE / "service.py"), ("ruby", HERE / "service.rb")
AT_ITS_LIMIT = "--maxmemory", "6mb", "--maxmemory-policy", "allkeys-lru"
# A data store that is given ever new keys grows at several of its own sites.
STORED = "(?i)sds|dict|object|list|^lp|malloc|calloc|redis"

PROGRAMS = [
    *(shape(name, True) for name in LEAKING.split()),
    *(shape(name, False) for name in HEALTHY.split()),
    shape("leak_then_idle", True, "--sample=32768"),
    shape("full_cache_then_idle", False, "--sample=32768"),
    script("python_leak", "leak_bodies", *PYTHON, "bodies"),
    script("python_arenas", r"service\.py:15", *PYTHON, "objects"),
    script("python_cache", "", *PYTHON, "cache"),
    script("ruby_leak", "leak_body", *RUBY, "leak"),
    script("ruby_garbage", "", *RUBY),
    redis("redis_new_keys", STORED, set_one_of(10 ** 9)),
    redis("redis_few_keys", "", set_one_of(300)),
    redis("attached_redis_at_its_limit", "", set_one_of(10 ** 9), *AT_ITS_LIMIT, preload=30000),
    nginx("nginx", False),
    nginx("nginx_with_a_leak", True),
    redis("redis_queue_without_a_reader", STORED, lambda _: f"RPUSH jobs {'j' * 300}"),
    redis("redis_expiring_keys", "", lambda chance: set_one_of(10 ** 9)(chance) + " PX 500"),
    redis("attached_redis_with_many_sizes", "", set_one_of(10 ** 9, range(20, 900)), *AT_ITS_LIMIT, preload=30000),
    redis("attached_redis_without_a_limit", STORED, set_one_of(10 ** 9), preload=10000),
    nginx("attached_nginx", False, attach=True),
    nginx("attached_nginx_with_a_leak", True, attach=True),
    redis("redis_set_of_new_members", STORED, lambda chance: f"SADD seen id{chance.random()}"),
    redis("redis_capped_list", "", lambda _: f"LPUSH log {'l' * 300}\r\nLTRIM log 0 999"),
    redis("redis_that_reaches_its_limit", "", set_one_of(10 ** 9, range(900, 1100)), "--maxmemory", "3mb",
          "--maxmemory-policy", "allkeys-random"),
    redis("attached_redis_that_overwrites", "", set_one_of(5000, range(100, 300)), preload=100000),
    *(shape(name, True, held_out=True) for name in HELD_OUT_LEAKING.split()),
    *(shape(name, False, held_out=True) for name in HELD_OUT_HEALTHY.split()),
    redis("redis_stream", STORED + "|rax|stream", lambda _: f"XADD events * body {'e' * 200}", held_out=True),
    redis("redis_counters", "", lambda chance: f"HINCRBY hits page{chance.randrange(400)} 1", held_out=True),
    redis("attached_redis_sorted_set", STORED + "|zsl", lambda chance: f"ZADD top 1 {chance.random()}", preload=5000,
          held_out=True),
    redis("attached_redis_that_evicts_at_random", "", set_one_of(10 ** 9, range(1000, 4000)), "--maxmemory", "20mb",
          "--maxmemory-policy", "allkeys-random", preload=15000, held_out=True),
]
