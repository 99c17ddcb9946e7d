import os

import pytest

pytest.register_assert_rewrite("harness", "interpreters", "pprof_file", "pyroscope")
import harness  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized(reason): left out of the runs under a sanitizer")
    config.addinivalue_line("markers", "default_mechanisms(reason): left out of the runs with libunwind and the FIFO")


def pytest_collection_modifyitems(config, items):
    """What cannot work in this kind of run is deselected, since a skip means that the machine lacks something."""
    for variable, marker in (("HEAPTRACK_SANITIZED", "unsanitized"), ("HEAPTRACK_MECHANISMS", "default_mechanisms")):
        if variable in os.environ:
            left_out = [item for item in items if item.get_closest_marker(marker)]
            config.hook.pytest_deselected(items=left_out)
            items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and whatever it started ends with it."""
    os.chmod(tmp_path, 0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield tmp_path
    harness.end_started_processes()
