"""Building and serving, with a stand-in for the downloads. tests/models/playground/test_site.py has the real build."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from minigrad_models.playground import building

INDEX = f"{building.MARK} {building._fingerprint()}".encode()


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(building.shutil, "which", lambda _: "npm")
    monkeypatch.setattr(building, "_download", lambda *_: None)
    monkeypatch.setattr(building, "_assemble", lambda *_: {"index.html": INDEX, "page.js": b"new"})


def test_without_npm_it_says_so(minigrad, monkeypatch):
    monkeypatch.setenv("PATH", "")
    run = minigrad("playground --out site")
    assert run.status == 1 and "needs npm" in run.err and not Path("site").exists()


def test_without_pip_it_says_so(minigrad, offline, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    run = minigrad("playground --out site")
    assert run.status == 1 and "needs pip" in run.err and "network" not in run.err


def test_a_failed_download_says_so_and_leaves_nothing(minigrad, monkeypatch):
    monkeypatch.setattr(building.shutil, "which", lambda _: sys.executable)  # which fails at `install`
    run = minigrad("playground --out site")
    assert run.status == 1 and "network" in run.err and not Path("site").exists()


def test_a_folder_that_holds_something_else_is_left_alone(minigrad, offline):
    Path("mine").mkdir()
    Path("mine/index.html").write_text("my page")
    assert minigrad("playground --out mine").status == minigrad("playground --out small.txt").status == 2
    assert Path("mine/index.html").read_text() == "my page"


def test_a_site_is_built_again_beside_the_users_own_files(minigrad, offline):
    assert minigrad("playground --out a/site").status == 0
    Path("a/site/page.js").write_text("old")
    Path("a/site/CNAME").write_text("mine")
    assert minigrad("playground --out a/site").status == 0
    assert {file.name: file.read_bytes() for file in Path("a/site").iterdir()} == {
        "index.html": INDEX,
        "page.js": b"new",
        "CNAME": b"mine",
    }


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl+C as a signal")
def test_a_site_that_is_built_is_served_on_loopback_without_npm(offline, tmp_path):
    building.build(tmp_path / "minigrad" / "playground")
    # A process that is started in the background inherits an order to ignore Ctrl-C.
    as_in_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{as_in_a_terminal}; from minigrad_models.cli import main; main()", "playground"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PATH": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            (address,) = (word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
            assert urlopen(address).read() == INDEX
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()
