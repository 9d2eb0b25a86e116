"""The step-through page, played in Chromium."""

import re

import pytest

import minigrad as mg
import minigrad_models as mm

# Steps through every frame, and reports what a reader would find wrong with any.
FAULTS = """() => {
  const faults = new Set(), nodes = [...document.querySelectorAll("#graph .node > .outline")];
  const places = () => String(nodes.map((node) => JSON.stringify(node.getBoundingClientRect()))), first = places();
  const within = (a, b) => Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) <= 1;
  const caption = document.getElementById("caption"), next = document.getElementById("next");
  let said = "";
  for (let more = true; more; more = next.ariaDisabled !== "true", next.click()) {
    if (places() !== first) faults.add("a box moved");
    if (caption.scrollHeight > caption.clientHeight + 1) faults.add(`cut off: ${caption.innerText}`);
    for (const text of document.querySelectorAll("#graph .node.lit text")) {
      const box = text.closest(".node").firstElementChild.getBoundingClientRect();
      if (text.getClientRects().length && !within(text.getBoundingClientRect(), box)) faults.add(text.textContent);
    }
    said += document.body.innerText;
  }
  const stage = document.getElementById("graph").getBoundingClientRect();
  if (!nodes.every((node) => within(node.getBoundingClientRect(), stage))) faults.add("a box is out of sight");
  return [[...faults], said];
}"""


@pytest.fixture
def explored(visit, tmp_path):
    def of(L):
        mg.explore(L, tmp_path / "steps.html")
        return visit(tmp_path / "steps.html")

    return of


def title(page):
    return page.locator("#title").inner_text()


def test_buttons_keys_and_the_slider_move_through_the_frames(explored):
    page = explored(mm.neuron().L)
    page.click("#next")
    assert title(page) == "Compute b"
    page.keyboard.press("ArrowRight")
    assert title(page) == "Compute h"
    page.keyboard.press("ArrowLeft")
    page.click("#back")
    assert title(page) == "What is given"
    page.click("[data-phase=backward]")
    assert title(page) == "Start at L"
    page.locator("#scrub").fill("15")
    assert title(page) == "The new loss" and "0.6464" in page.locator("#graph .node.lit").text_content()


def test_play_goes_on_until_it_is_paused(explored):
    page = explored(mm.neuron().L)
    page.clock.install()
    page.click("#play")
    page.clock.run_for(5100)
    page.click("#play")
    page.clock.run_for(9000)
    assert title(page) == "Compute a"


def test_a_backward_step_lights_one_arrow_and_shows_its_product(explored):
    page = explored(mm.neuron().L)
    page.locator("#scrub").fill("12")
    assert page.locator("#graph .edge.lit").count() == 1
    assert " ".join(page.locator("#terms").inner_text().split()) == (
        "upstream gradient ∂L/∂b 0.2051 × local derivative ∂b/∂w₁ = x 1.5 = contribution ∂L/∂b · x 0.3077 "
        "→ running total: 1 of 1 use ∂L/∂w₁ 0.3077"
    )
    assert "∇ 0.3077" in page.locator("#graph").text_content()
    page.keyboard.press("ArrowLeft")
    assert "∇ 0.3077" not in page.locator("#graph").text_content()


@pytest.mark.parametrize("name", ["neuron", "two-step", "feed-forward", "rnn"])
def test_in_every_frame_the_layout_is_still_and_nothing_is_cut_off(name, explored, rnn, feedforward_loss):
    losses = {"neuron": mm.neuron().L, "two-step": mm.two_step_rnn().L, "feed-forward": feedforward_loss}
    faults, said = explored(losses.get(name) or rnn.loss("the keys are here now")).evaluate(FAULTS)
    assert not faults
    assert "The new loss" in said and not re.findall(r"undefined|NaN|null|scatter_add|getitem|\[object|\x02", said)


def test_a_click_shows_the_derivation_and_a_cells_arithmetic(explored, feedforward_loss):
    page = explored(feedforward_loss)
    page.locator("#graph .node", has_text="of 4×9").click()
    assert re.search(r"∂L/∂W\s*=\s*∂L/∂z · h₁ᵀ", page.locator("#about").inner_text())
    page.locator("#about td[data-cell='1']").last.click()
    assert "∂L/∂W[0, 1]" in page.locator(".inspected .block").inner_text()
    page.keyboard.press("Escape")
    assert page.locator("#details").is_hidden()


def test_pan_zoom_and_fit(explored):
    page = explored(mm.neuron().L)
    box = page.locator("#graph .node").first
    start = box.bounding_box()
    page.mouse.move(600, 80)
    page.mouse.down()
    page.mouse.move(650, 80)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(start["x"] + 50, abs=1)
    page.click("#in")
    assert box.bounding_box()["width"] == pytest.approx(1.4 * start["width"], abs=1)
    page.click("#fit")
    assert box.bounding_box() == pytest.approx(start, abs=0.1)


def test_names_that_look_like_markup_stay_text(explored, markup):
    names, L = markup
    page = explored(L)
    _, said = page.evaluate(FAULTS)
    assert all(f"back to {name}" in said and f"Update {name}" in said for name in names)


def test_two_pages_in_one_notebook_keep_apart(visit, tmp_path):
    cells = (mg.explore(net.L)._repr_html_() for net in (mm.neuron(), mm.two_step_rnn()))
    (tmp_path / "notebook.html").write_text('<meta charset="utf-8">' + "".join(cells), "utf-8")
    _, first, second = visit(tmp_path / "notebook.html").frames
    first.click("#next")
    assert (title(first), title(second)) == ("Compute b", "What is given")
    second.click("#next")
    assert (title(first), title(second).split()[:2]) == ("Compute b", ["Compute", "z₁"])
