import io
import re
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path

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
def test_a_lesson_prints_in_any_encoding_and_draws_the_slides_in_the_manual(name, tmp_path, monkeypatch):
    monkeypatch.setitem(lessons.presenting.STYLE, "savefig.dpi", 20)
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)) as pipe:
        module(name).show(result(name, 0), tmp_path)
    printed = pipe.buffer.getvalue().decode("cp1252")
    assert printed.count("\nShown: ") == len(module(name).claims(result(name, 0))) and "\\u" not in printed
    assert imread(tmp_path / f"{name}.png").std() > 0.02

    manual = (Path(__file__).parents[3] / "docs" / "lessons.md").read_text("utf-8")
    slides = re.findall("`(.+?)`", re.search(rf"\(#{name}\) \|(.*)", manual)[1])
    assert {file.name for file in tmp_path.iterdir()} == {slide + end for slide in slides for end in (".png", ".svg")}
    assert all("<text" in file.read_text("utf-8") for file in tmp_path.glob("*.svg"))


def test_a_slide_with_a_suffix_is_that_file_alone(tmp_path):
    with lessons.slide(tmp_path / "mine.pdf") as [axes]:
        axes.plot([0, 1])
    assert [file.name for file in tmp_path.iterdir()] == ["mine.pdf"]


def test_a_narrow_search_for_the_rate_is_noticed(monkeypatch):
    lesson = module("optimisers")
    monkeypatch.setattr(lesson, "RATES", [0.01, 0.03, 0.09, 0.2, 0.4])
    assert not next(holds for claim, holds in lesson.claims(lesson.experiment()).items() if "wide enough" in claim)


def test_a_verdict_comes_from_the_run(monkeypatch, capsys):
    lesson = module("learning-rate")
    monkeypatch.setitem(lesson.RATES, "very large", 0.1)
    lessons.conclude(lesson.claims(lesson.experiment()))
    assert "NOT shown by this run: With a very large rate, descent diverges." in capsys.readouterr().out
