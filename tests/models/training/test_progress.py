import json

import minigrad_models as mm

CELL = """import itertools, pathlib, time
import minigrad as mg
import minigrad_models as mm

step, steps = mg.optim.SGD.step, itertools.count()

def slow_step(self):  # it waits in epoch 3, so that the bar can be seen
    time.sleep(0.3)
    while next(steps) > 1 and not pathlib.Path("seen").exists():
        time.sleep(0.1)
    step(self)

mg.optim.SGD.step = slow_step
text = mm.Corpus(["red fox runs", "old dog naps"])
mm.train(mm.Logistic(mm.Vocabulary(text)), text, epochs=5, batch_size="full", optimizer="sgd");"""


def test_outside_a_notebook_progress_stays_out_of_the_results(capsys):
    text = mm.Corpus(["red fox runs", "old dog naps"])
    mm.train(mm.Logistic(mm.Vocabulary(text)), text, epochs=2, progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "epoch 2/2" in err


def test_jupyterlab_shows_an_ordinary_bar(lab, browser, tmp_path):
    cell = {"cell_type": "code", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    notebook = {"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "steps.ipynb").write_text(json.dumps(notebook))
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.goto(lab)
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        output = page.locator(".jp-OutputArea-output")
        output.get_by_text("█").wait_for()
        (tmp_path / "seen").touch()
        output.get_by_text("epoch 5/5  loss").wait_for()
        page.get_by_text("| Idle").wait_for()
        assert output.evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)") == [
            "rgba(0, 0, 0, 0)"
        ]
        assert "█" not in output.inner_text()
