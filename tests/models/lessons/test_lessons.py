from functools import cache
from importlib import import_module

import pytest
from matplotlib.image import imread

from minigrad_models import lessons


def module(name):
    return import_module(f"minigrad_models.lessons.{name.replace('-', '_')}")


@cache
def result(name, seed):
    return module(name).experiment(seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", lessons.NAMES)
def test_every_claim_holds(name, seed):
    claims = module(name).claims(result(name, seed))
    assert claims and not [claim for claim, holds in claims.items() if not holds]


@pytest.mark.parametrize("name", lessons.NAMES)
def test_a_lesson_prints_its_finding_and_draws_it(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(lessons.presenting.STYLE, "savefig.dpi", 20)
    module(name).show(result(name, 0), tmp_path)
    assert capsys.readouterr().out.count("\nShown: ") == len(module(name).claims(result(name, 0)))
    assert imread(tmp_path / f"{name}.png").std() > 0.02


def test_a_verdict_comes_from_the_run(monkeypatch, capsys):
    lesson = module("learning-rate")
    monkeypatch.setitem(lesson.RATES, "very large", 0.1)
    lessons.conclude(lesson.claims(lesson.experiment()))
    assert "NOT shown by this run: With a very large rate, descent diverges." in capsys.readouterr().out
