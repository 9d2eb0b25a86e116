"""The LaTeX of a derivation fits a Beamer frame, and the typesetters of notebooks accept it."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

HOSTILE = ["<unk>", "</s>", "</script>", "a|b", "dir\\", "\\N", "&lt;", "x[1:3]", "$x_%", "}^~#{", "नम", "ą «é»"]


@pytest.fixture(scope="module")
def samples():
    rng, net = np.random.default_rng(0), mm.two_step_rnn()
    vocab = mm.Vocabulary(mm.Corpus(["students open their books", "the cat the dog"]))
    window, gru = mm.FeedForward(vocab, embedding=2, hidden=2), mm.RNN(vocab, cell="gru", embedding=3, hidden=3)
    of_window, of_gru = window.loss("the cat <unk> the dog"), gru.loss("the cat " * 5)
    w = odd = mg.Tensor(1.0, name="w")
    for i, name in enumerate(HOSTILE):
        odd = (odd * mg.Tensor(1 + i / 10, name=name)).named(f"{name}{i}")
    X, y, weights = rng.normal(size=(4, 8)), np.array([0, 2, 1, 2]), mg.Tensor(rng.normal(size=(8, 2)))
    with mg.naming():
        hidden = mg.relu(X @ weights)
        normalised = (hidden - hidden.mean(0, keepdims=True)) / mg.sqrt(hidden.var(0, keepdims=True) + 1e-5)
        counts = mg.exp(normalised @ rng.normal(size=(2, 3)))
        probabilities = counts / counts.sum(axis=1, keepdims=True)
        loss = -mg.log(probabilities[range(4), y]).mean() + 1e-7 * (weights**2).sum()
    return [
        mg.explain(net.L, net.W_h),
        mg.explain(odd, w),
        mg.explain(loss, weights),
        mg.explain(of_window, window.C),
        mg.explain(of_window, window.W, index=(1, 0), digits=10),
        mg.explain(of_gru, gru.W_h),
    ]


def test_nothing_runs_off_a_beamer_frame(samples, tmp_path, program):
    frames = "\n".join(f"\\begin{{frame}}[allowframebreaks]{{Title}}\n{d.latex}\n\\end{{frame}}" for d in samples)
    source = f"\\documentclass{{beamer}}\n\\begin{{document}}\n{frames}\n\\end{{document}}"
    (tmp_path / "slides.tex").write_text(source, encoding="utf-8")
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "slides.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall("Overfull.*|Missing character.*", (tmp_path / "slides.log").read_text(errors="replace"))


def test_katex_mathjax_and_vs_code_set_every_page(samples, program):
    if not (modules := os.environ.get("MINIGRAD_NODE_MODULES")):
        (pytest.fail if os.environ.get("MINIGRAD_REQUIRE_ALL") else pytest.skip)("MINIGRAD_NODE_MODULES is not set")
    derivations = [d._repr_latex_() for d in samples]
    command, environment = [program("node"), Path(__file__).with_name("typeset.cjs")], {"NODE_PATH": modules}
    run = subprocess.run(command, input=json.dumps(derivations), capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr[-2000:]
    assert json.loads(run.stdout) == {"count": "".join(derivations).count(r"\begin{align*}"), "faults": []}
