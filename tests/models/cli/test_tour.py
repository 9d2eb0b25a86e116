from functools import partial
from pathlib import Path

import pytest

import minigrad_models as mm
from minigrad_models.lessons.tour import comparison

LINES = [f"<b> {animal} {does} </script> $page" for animal in ("fox", "dog", "hen", "cat") for does in "abcdef"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(comparison, "train", partial(mm.train, epochs=2))


def test_the_tour_reports_what_it_measured(minigrad):
    Path("text.txt").write_text("\n".join(LINES))
    report = minigrad("tour text.txt --tokens spaces --out here --json").json
    assert [model["model"] for model in report["models"]] == ["count", "logistic", "feed-forward", "RNN"]

    _, test = mm.read("text.txt", "spaces", lowercase=True).split(0.1, 0)
    rnn = mm.load("here/tour-rnn.safetensors")
    assert report["held_out"] and report["models"][3]["perplexity"] == pytest.approx(mm.evaluate(rnn, test).perplexity)
    best, page = min(report["models"], key=lambda model: model["perplexity"]), Path(report["page"]).read_text("utf-8")
    assert f"The {best['model']} model has the lowest perplexity, {best['perplexity']:.1f}" in page
    assert "&lt;b&gt;" in page and "</script>" not in page


def test_a_tiny_text_is_judged_on_itself_and_says_so(minigrad):
    run = minigrad("tour small.txt")
    assert run.status == 0 and "−(y − o) · (1 − o²) · w₂ · (1 − h²) · x" in run.out
    assert "measures memory, not prediction" in " ".join(run.out.split())


def test_a_file_that_is_no_model_stops_the_tour_before_it_trains(minigrad):
    Path("tour-rnn.safetensors").write_text("notes")
    run = minigrad("tour small.txt --out .")
    assert (run.status, run.out, Path("tour-rnn.safetensors").read_text()) == (2, "", "notes")


def test_the_page_works_offline(minigrad, visit):
    page = visit(Path(minigrad("tour small.txt --json").json["page"]).resolve())
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 5
    for frame in page.locator("iframe").all():
        frame.scroll_into_view_if_needed()
        frame.content_frame.locator("#next").click()
        assert frame.content_frame.locator("#title").inner_text().startswith("Compute")
    assert page.locator("iframe").count() == 2
    page.set_viewport_size({"width": 390, "height": 664})
    for image in page.locator("img").all():
        assert image.bounding_box()["width"] < 390
        image.click()
        assert image.bounding_box()["width"] > 700 and page.evaluate("document.body.scrollWidth") <= 390


@pytest.mark.parametrize(
    "command, message",
    [("tour missing.txt", "missing.txt"), ("tour --out small.txt", "it is a file"), ("tour --by line", "--by")],
)
def test_a_mistake_is_one_message(minigrad, command, message):
    run = minigrad(command)
    assert run.status == 2 and message in run.err and not run.out
