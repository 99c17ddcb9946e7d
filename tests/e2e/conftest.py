import os

import pytest

pytest.register_assert_rewrite("harness", "interpreters")
import harness  # noqa: E402


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and whatever it started ends with it."""
    os.chmod(tmp_path, 0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    yield tmp_path
    harness.end_started_processes()
