"""The step-through page, played in Chromium."""

import re

import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad.show.stepper import Steps, assets


@pytest.fixture
def explored(visit, tmp_path):
    def of(L, **options):
        mg.explore(L, tmp_path / "steps.html", **options)
        return visit(tmp_path / "steps.html")

    return of


def title(page):
    return page.locator("#title").inner_text()


def stop_the_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(1_000_000)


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
    stop_the_clock(page)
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
        "upstream gradient ∂L/∂b 0.2051 × local derivative ∂b/∂w₁ = x 1.5 = gradient ∂L/∂w₁ = ∂L/∂b · x 0.3077"
    )
    assert "∇ 0.3077" in page.locator("#graph").text_content()
    page.keyboard.press("ArrowLeft")
    assert "∇ 0.3077" not in page.locator("#graph").text_content()


@pytest.mark.parametrize("name, width", [("neuron", 390), ("two-step", 1280), ("feed-forward", 1280), ("rnn", 1280)])
def test_in_every_frame_the_step_is_in_sight_and_legible(name, width, explored, rnn, feedforward_loss, faults_script):
    losses = {"neuron": mm.neuron().L, "two-step": mm.two_step_rnn().L, "feed-forward": feedforward_loss}
    page = explored(losses.get(name) or rnn.loss("the keys are"))
    resize(page, width)
    faults, said = page.evaluate(faults_script)
    assert not faults
    assert "The new loss" in said and not re.findall(r"undefined|NaN|null|scatter_add|getitem|\[object|\x02", said)


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def box(page, name):
    return page.locator(f"#graph g[aria-label='{name}']:visible").first


def test_a_click_shows_the_derivation_and_a_cells_arithmetic(explored, feedforward_loss):
    page = explored(feedforward_loss, view="graph")
    page.click("#fit")
    box(page, "W").click(position={"x": 20, "y": 4})
    assert re.search(r"∂L/∂W\s*=\s*∂L/∂z · h₁ᵀ", page.locator("#about").inner_text())
    page.locator("#about td[data-cell='1']").last.click()
    assert re.search(r"∂L/∂W\[0, 1\] = .*h₁ᵀ, here \S+·\S+", page.locator(".inspected").inner_text(), re.DOTALL)
    page.locator(".chart button").click()
    assert page.locator("#about h3").inner_text().startswith("z = ")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_shared_weights_panel_by_keyboard(explored, rnn, width):
    page = explored(rnn.loss("the keys are here now"), view="graph")
    resize(page, width)
    box(page, "W_h").focus()
    page.keyboard.press("Enter")
    assert page.locator(".chart .bar i").count() == 6
    for key in ("Tab", "Tab", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert "∂L/∂W_h[1, 1] = " in page.locator(".inspected").inner_text()
    assert page.locator(".chart").bounding_box()["y"] < 600 and title(page) == "What is given"
    heights = page.eval_on_selector_all("#about td, .amount", "(all) => all.map((cell) => cell.offsetHeight)")
    assert max(heights) < 24  # one line each
    page.keyboard.press("Escape")
    assert page.locator("#details").is_hidden() and page.evaluate("document.activeElement.ariaLabel") == "W_h"


def test_the_layers_fill_in_and_the_full_graph_is_one_click_away(explored, rnn):
    page = explored(rnn.loss("the keys are", "here"))

    def showing():
        return [page.locator(f".layers .{kind}:not(.away)").count() for kind in ("value", "gradient", "after")]

    assert page.locator(".graph").is_hidden() and showing() == [1, 0, 0]  # h₀ is given
    page.click("[data-phase=update]")
    assert showing() == [page.locator(".layers .value").count(), page.locator(".layers .gradient").count(), 0]
    page.keyboard.press("End")
    assert showing()[:2] == [0, 0] and page.inner_text("#terms").split()[-1] in page.text_content(".after >> nth=-1")
    page.locator(".layers [aria-label=W_h] > text").first.click()
    assert page.inner_text("#about h3") == "W_h"
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Full graph").click()
    assert page.locator(".layers").is_hidden() and box(page, "L").is_visible() and title(page) == "The new loss"


def test_after_the_update_a_panel_labels_both_values(explored):
    page = explored(mm.neuron().L)
    page.keyboard.press("End")
    box(page, "L").click()
    assert "before the update L 0.706 after the update L 0.6464" in " ".join(page.inner_text("#about").split())


def test_space_plays_after_a_passs_button_and_a_reload_keeps_the_frame(explored):
    page = explored(mm.neuron().L)
    stop_the_clock(page)
    page.click("[data-phase=backward]")
    page.keyboard.press("Space")
    assert (page.inner_text("#play"), title(page)) == ("Pause", "From L back to o")
    page.keyboard.press("Space")
    page.reload()
    assert title(page) == "From L back to o"


def test_a_link_to_a_frame_works_in_a_page_that_is_open(explored):
    page = explored(mm.neuron().L)
    page.evaluate("new Promise((done) => { onhashchange = done; location.hash = 'frame=2&view=graph'; })")
    assert title(page) == "Compute b"


def test_practice_hides_a_number_until_it_is_typed(explored):
    page = explored(mm.neuron().L)

    def verdict(typed):
        page.fill("#answer", typed)
        page.keyboard.press("Enter")
        return page.inner_text(".verdict")

    page.click("#practise")
    assert "0.75" not in page.inner_text("body") and page.get_by_text("New numbers").is_hidden()
    assert verdict("0,75") == "Right." and "0.75" in page.text_content("#graph")
    page.keyboard.press("Enter")
    assert title(page) == "Compute h"
    page.locator("#scrub").fill("12")
    assert not re.search("0.3077|positive:", page.inner_text("body"))
    advice = {"": "Type a number", "-0.308": "sign", "1.5": "upstream gradient.", "0.205": "local derivative."}
    advice |= {"0.3": "more digits", "0.312": "close", "7": "none of the usual", "0.31": "Right"}
    assert [typed for typed, words in advice.items() if words not in verdict(typed)] == []


def test_a_pinch_zooms_about_the_fingers(explored):
    page = explored(mm.neuron().L)
    start, touch = box(page, "a").bounding_box(), page.context.new_cdp_session(page)
    x, y = start["x"], start["y"]
    for kind, apart in [("touchStart", 40), ("touchMove", 60), ("touchMove", 80)]:
        fingers = [{"x": x - apart, "y": y, "id": 0}, {"x": x + apart, "y": y, "id": 1}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    doubled = start | {"width": 2 * start["width"], "height": 2 * start["height"]}
    assert box(page, "a").bounding_box() == pytest.approx(doubled, abs=2)


def test_another_page_can_mount_it_and_give_it_new_numbers(visit, tmp_path):
    parts = "<meta charset=utf-8><style>{}</style><div style='height:480px'></div><script>{}</script>"
    (tmp_path / "host.html").write_text(parts.format(*assets().values()), "utf-8")
    page, steps = visit(tmp_path / "host.html"), Steps(mm.neuron().L)
    mount = """([data, svg]) => {
      window.s = new Stepper(document.querySelector("div"), { diagnose: async (frame, x) => `${x} in ${frame}` });
      s.load(data, svg);
      s.go(s.finished);
    }"""
    page.evaluate(mount, [steps.data(), steps.svg()])
    place = box(page, "h").bounding_box()
    assert page.evaluate("(data) => s.renumber(data)", Steps(mm.neuron(w1=2).L).data(panels=False))
    assert box(page, "h").bounding_box() == place
    assert "0.9951" in box(page, "h").text_content() and "0.009866" in page.text_content("#graph")
    assert not page.evaluate("(data) => s.renumber(data)", Steps(mm.two_step_rnn().L).data(panels=False))
    page.click("#practise")
    page.keyboard.type("77\n")
    assert page.inner_text(".verdict") == "Not yet. 77 in 1"


def test_pan_zoom_and_fit(explored):
    page = explored(mm.neuron().L)
    node = box(page, "h")
    start = node.bounding_box()
    page.mouse.move(600, 80)
    page.mouse.down()
    page.mouse.move(650, 80)
    page.mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(start["x"] + 50, abs=1)
    page.keyboard.press("Shift+ArrowRight")
    assert node.bounding_box()["x"] == pytest.approx(start["x"] - 10, abs=1)
    page.click("#in")
    assert node.bounding_box()["width"] == pytest.approx(1.4 * start["width"], abs=1)
    page.click("#fit")
    assert node.bounding_box() == pytest.approx(start, abs=0.1)


def test_names_that_look_like_markup_stay_text(explored, markup, faults_script):
    names, L = markup
    page = explored(L)
    _, said = page.evaluate(faults_script)
    assert all(f"back to {name}" in said for name in names) and "Update </script>" in said


def test_two_pages_in_one_notebook_keep_apart(visit, tmp_path):
    cells = (mg.explore(net.L)._repr_html_() for net in (mm.neuron(), mm.two_step_rnn()))
    (tmp_path / "notebook.html").write_text('<meta charset="utf-8">' + "".join(cells), "utf-8")
    _, first, second = visit(tmp_path / "notebook.html").frames
    first.click("#next")
    assert (title(first), title(second)) == ("Compute b", "What is given")
    second.click("#next")
    assert (title(first), title(second).split()[:2]) == ("Compute b", ["Compute", "z₁"])
