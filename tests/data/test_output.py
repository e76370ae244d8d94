import os
import resource
import signal
import subprocess
import sys
import threading
from functools import partial
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from cobaya_clusters import InputError, examples
from cobaya_clusters.data import download
from cobaya_clusters.data.output import free_paths, new_files

OLD, NEW = {"a": "old", "b": "old", "c": "old"}, {"a": "new", "b": "new"}

# Replaces a and b and removes c. It signals itself while writing, or before the nth rename.
WRITER = """
import os, pathlib, resource, sys
from cobaya_clusters.data.output import new_files
number, moment = map(int, sys.argv[1:])
replace, calls = pathlib.Path.replace, []
def counted(*paths):
    calls.append(0)
    if len(calls) == moment:
        os.kill(os.getpid(), number)
    return replace(*paths)
pathlib.Path.replace = counted
if not number:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
with new_files(["a", "b"], True, stale=["c"]) as (a, b):
    a.write_text("new")
    if not moment:
        os.kill(os.getpid(), number)
    b.write_text("new" if number else "new" * 100)
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def stopped(folder, number, moment):
    command = [sys.executable, "-B", "-c", WRITER, str(int(number)), str(moment)]
    # A job in the background inherits an ignored SIGINT.
    restore = lambda: [signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)]  # noqa: E731
    assert subprocess.run(command, cwd=folder, capture_output=True, preexec_fn=restore).returncode
    return contents(folder)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_all_the_old_files_or_all_the_new(folder, number):
    assert stopped(folder, number, 0) == OLD
    assert stopped(folder, number, 5) == NEW


def test_a_full_disk_leaves_the_old_files(folder):
    assert stopped(folder, 0, 0) == OLD


@pytest.mark.parametrize("moment", [0, 2, 5])
def test_kill_9_neither_mixes_nor_loses_files(folder, moment):
    left = {text for text in stopped(folder, signal.SIGKILL, moment).values() if text}
    assert len(left) == 1
    assert [path.read_text() for path in folder.rglob("*") if path.is_file()].count("old") == 3


@pytest.mark.parametrize("failing", range(1, 6))
def test_a_failed_rename_is_undone(folder, monkeypatch, failing):
    replace, calls = Path.replace, []

    def flaky(*paths):
        calls.append(paths)
        if len(calls) == failing:
            raise PermissionError("busy")
        return replace(*paths)

    monkeypatch.setattr(Path, "replace", flaky)
    paths = [folder / name for name in NEW]
    with pytest.raises(PermissionError), new_files(paths, True, stale=[folder / "c"]) as drafts:
        for draft in drafts:
            draft.write_text("new")
    assert contents(folder) == OLD


def test_an_unwritten_draft_changes_nothing(folder):
    with pytest.raises(FileNotFoundError), new_files([folder / "a", folder / "b"], True) as drafts:
        drafts[0].write_text("new")
    assert contents(folder) == OLD


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists"), new_files([tmp_path / "a"], False) as (draft,):
        draft.write_text("mine")
        (tmp_path / "a").write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}


def test_links_and_permissions_stay(folder):
    (folder / "link").symlink_to("a")
    (folder / "a").chmod(0o640)
    with new_files([folder / "link"], True) as (draft,):
        draft.write_text("new")
    assert (folder / "link").is_symlink()
    assert (contents(folder)["a"], (folder / "a").stat().st_mode & 0o777) == ("new", 0o640)


def test_paths_that_cannot_be_written(folder):
    os.mkfifo(folder / "pipe")
    for names, message in (["pipe"], "ordinary"), (["a/x"], "not a folder"), ("aa", "one file"):
        with pytest.raises(InputError, match=message):
            free_paths([folder / name for name in names], True)


def test_a_download_outlasts_a_busy_server(tmp_path, monkeypatch):
    statuses = [503, 429, 200]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0) if statuses else 503)
            self.end_headers()
            self.wfile.write(b"data")

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_BACKOFF_SECONDS", 0)
    files = [download.RemoteFile("x", Path("x"), sha256(b"data").hexdigest())]
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        server = f"http://127.0.0.1:{http.server_port}"
        download.download(files, tmp_path, server, progress=False)
        with pytest.raises(OSError, match="503"):
            download.download(files, tmp_path, server, progress=False)
        http.shutdown()
    assert contents(tmp_path) == {"x": "data"}


def test_a_command_on_a_full_disk_changes_nothing(tmp_path):
    before = {path: "mine" for path in examples(tmp_path)}
    for path in before:
        path.write_text("mine")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (3000, 3000))
    command = [sys.executable, "-B", "-m", "cobaya_clusters", "examples", str(tmp_path), "--force"]
    ended = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert ended.returncode == 2 and "too large" in ended.stderr
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == before
