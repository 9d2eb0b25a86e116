import errno
import os
import subprocess
import sys

import pytest

from minigrad.files import check_writable, make_folder, replacing, write

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")


def test_text_is_written_as_utf8_and_nothing_else_is_left(tmp_path):
    file = write(tmp_path / ("long" * 60 + ".txt"), "∂L\n")
    assert file.read_bytes() == "∂L\n".encode()
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, failure):
    file = write(tmp_path / "a.png", b"old")
    with pytest.raises(type(failure)) as caught, replacing(file) as draft:
        assert draft.suffix == ".png"
        draft.write_bytes(b"half")
        raise failure
    assert file.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [file]
    if isinstance(failure, OSError):
        assert str(caught.value) == f"Cannot write {file}: No space left on device."


def test_what_cannot_be_written_is_refused_beforehand(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        check_writable(tmp_path)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        check_writable(tmp_path / "missing" / "a.txt")
    with pytest.raises(ValueError, match=r"one of \.png, \.svg"):
        check_writable(tmp_path / "a.txt", [".png", ".svg"])
    with pytest.raises(NotADirectoryError, match="it is a file"):
        make_folder(__file__)
    assert check_writable(tmp_path / "a.PNG", [".png"]) == tmp_path / "a.PNG"
    assert not list(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert make_folder("~/a/b") == tmp_path / "a" / "b"
    assert write("~/a/b/c", "x") == tmp_path / "a" / "b" / "c"
    assert (tmp_path / "a" / "b" / "c").read_text() == "x"


@posix
def test_a_link_stays_a_link_and_a_file_keeps_its_mode(tmp_path):
    file, link = write(tmp_path / "file", "old"), tmp_path / "link"
    file.chmod(0o640)
    link.symlink_to(file)
    write(link, "new")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "new", 0o640)


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe, "through")
        assert reader.read() == b"through"
    assert pipe.is_fifo()


@posix
def test_a_kill_leaves_one_known_name_which_the_next_write_removes(tmp_path):
    file = write(tmp_path / "model", "old")
    program = f"""
import os, minigrad.files
with minigrad.files.replacing({str(file)!r}) as draft:
    draft.with_name(".tmpAb12").write_text("as a library would")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", program])
    assert (sorted(os.listdir(tmp_path)), file.read_text()) == ([".model.draft", "model"], "old")
    write(file, "new")
    assert os.listdir(tmp_path) == ["model"]


def test_files_whose_long_names_begin_alike_can_be_written_together(tmp_path):
    first, second = (tmp_path / ("long" * 30 + end) for end in "12")
    with replacing(first) as draft:
        draft.write_text("1")
        write(second, "2")
    assert (first.read_text(), second.read_text()) == ("1", "2")
