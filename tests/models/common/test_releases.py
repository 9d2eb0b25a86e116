"""Files that the code of earlier releases wrote. They are never written again: they stand for those that users have.

Each run was cut off in its fourth epoch of five. releases.json has what that release then predicted, and the
validation losses of its unbroken run.
"""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

FILES = Path(__file__).parents[1] / "files"
LINES = ["red fox runs", "red fox naps", "old dog runs"]


class Normed(mm.LanguageModel):
    """The first release saved only its trained weights."""

    def __init__(self, vocab):
        super().__init__(vocab)
        self.C, self.output = mg.nn.Embedding(len(vocab), 2, seed=0), mg.nn.Linear(2, len(vocab), seed=1)
        self.output.bias.requires_grad = False
        self.shift, self.R = mg.Tensor([1, 2], requires_grad=False), np.array([[1.0, 2], [0, 1]])

    def forward(self, ids):
        self.h = self.C(ids) @ self.R + self.shift
        return self.output(self.h)


class Running(Normed):
    """The second also saved ties, running statistics, constants and numbers."""

    def __init__(self, vocab):
        super().__init__(vocab)
        self.output.weight, self.norm = self.C.weight, mg.nn.BatchNorm1d(2)
        self.mean, self.spread, self.last = np.zeros(2), 1.0, None

    def forward(self, ids):
        self.last = h = self.norm(self.C(ids).swapaxes(1, 2)).swapaxes(1, 2) @ self.R
        if self.training:
            self.mean, self.spread = self.mean + h.data.max((0, 1)) / 9, 1.1 * self.spread
        return self.output((h - self.mean) / self.spread)


def texts(name):
    """The training and validation texts, and a history to predict from."""
    if "classifier" in name:
        return mm.Labelled(LINES, "aba"), mm.Labelled(["dog naps"], "a"), "red fox"
    line, tokens = ("<s> {} </s>", name.rpartition("-")[2]) if "markers" in name else ("{}", "words")
    text, valid = (mm.Corpus(map(line.format, lines), tokens) for lines in (LINES, ["runs dog old"]))
    return text, valid, line.removesuffix(" </s>").format("red fox")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(FILES.glob("release-*")), ids=lambda path: path.stem)
def test_a_file_opens_whole_resumes_and_can_be_saved_again(path, tmp_path):
    expected = json.loads((FILES / "releases.json").read_text())[path.stem]
    cls = {"normed": Normed, "running": Running}.get(path.stem.rpartition("-")[2])
    with pytest.warns(mm.Notice, match="written out") if "markers" in path.stem else nullcontext():
        text, valid, history = texts(path.stem)
    mm.load(path, model_class=cls).save(tmp_path / "again")
    for file in (path, tmp_path / "again"):
        model = mm.load(file, model_class=cls)
        assert dict(model.predict(history, top=3)) == pytest.approx(expected["likeliest"], rel=1e-4)
        assert mm.evaluate(model, text).loss == pytest.approx(expected["loss"], rel=1e-4)
        assert mm.train(model, text, valid, resume=True).valid == pytest.approx(expected["valid"], rel=1e-3)
