import json
from typing import NamedTuple

import pytest

from minigrad_models.cli import main

FILES = {
    "small.txt": "red fox runs\nred fox naps\nold dog runs\n",
    "one.txt": "red fox runs\n",
    "odd.txt": "red cat runs\n\nold fox naps\n",
    "films.csv": "text,label\n" + "a fine film,pos\na dull film,neg\nfine acting,pos\n" * 4,
    "vectors.txt": "fox 1 2 3\ndog 1 2 4\n",
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture
def minigrad(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder of small files. Its first argument is split at spaces; the rest are not."""
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)

    def run(words, *whole):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *whole])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
