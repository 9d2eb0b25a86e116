import pytest


@pytest.fixture
def file_with(tmp_path):
    """Writes text or bytes to a file, byte for byte, and gives its path."""

    def write(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
