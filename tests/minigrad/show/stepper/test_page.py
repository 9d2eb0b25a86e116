"""The step-through page, played in Chromium."""

import re

import numpy as np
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
    page.locator(".layers [aria-label=W_h] > rect").first.click()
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

    page.click("#practise")
    assert "0.75" not in page.inner_text("body") and page.get_by_text("New numbers").is_hidden()
    assert answered(page, "0,75") == "Right." and "0.75" in page.text_content("#graph")
    page.keyboard.press("Enter")
    assert title(page) == "Compute h"
    page.locator("#scrub").fill("12")
    assert not re.search("0.3077|positive:", page.inner_text("body"))
    advice = {"": "Type a number", "-0.308": "sign", "1.5": "upstream gradient.", "0.205": "local derivative."}
    advice |= {"0.3": "more digits", "0.312": "close", "7": "none of the usual", "0.31": "Right"}
    assert [typed for typed, words in advice.items() if words not in answered(page, typed)] == []


def answered(page, typed):
    page.fill("#answer", typed)
    page.keyboard.press("Enter")
    return page.inner_text(".verdict")


def go_to(page, words):
    page.keyboard.press("Home")
    while words not in title(page):
        assert page.get_attribute("#next", "aria-disabled") == "false"
        page.click("#next")


@pytest.mark.parametrize("x", ["x_in", "i", None])
def test_the_update_moves_no_input(explored, x):
    names = ("w1", "w2", x, "y") if x else (None,) * 4
    w1, w2, x_in, y = map(mg.Tensor, (0.5, -0.3, 1.5, 1.0), names)
    page = explored(0.5 * (y - mg.tanh(w2 * mg.tanh(w1 * x_in))) ** 2)
    page.keyboard.press("End")
    if x:
        assert page.inner_text("#terms").endswith("0.6464")
    else:
        assert "update=" in page.inner_text("#words") and "loss after" not in page.inner_text("#terms")


def test_a_fraction_is_an_answer(explored):
    page = explored(mm.neuron().L)
    page.click("#practise")
    verdicts = [answered(page, typed)[:7] for typed in ("3/", "3/0", "1/2/3", "7/10", "−3/4", "1.5 / 2")]
    assert verdicts == ["Type a "] * 3 + ["Not yet"] * 2 + ["Right."]


@pytest.mark.parametrize(
    "start, lr, old, new",
    [(0.5, 1e-4, "0.5", "0.4998"), (0.123456, 1e-6, "0.1235", "0.123498"), ([3.0, 3.0], 1e-3, "3.00", "2.998")],
)
def test_the_old_weight_is_not_taken_for_the_new_one(explored, start, lr, old, new):
    page = explored((2 * mg.Tensor(start, name="w")).sum(), lr=lr)
    page.click("#practise")
    page.click("[data-phase=update]")
    uphill = str(2 * float(old) - float(new))
    assert "digits" in answered(page, old) and "Not yet" in answered(page, uphill) and answered(page, new) == "Right."


def test_nor_is_a_running_total_that_lacks_a_small_contribution(explored):
    w = mg.Tensor(1.0, name="w")
    page = explored((0.001 * w).named("a") + (5 * w).named("b"))
    go_to(page, "From a back to w")
    frame = page.input_value("#scrub")
    page.click("#practise")
    page.locator("#scrub").fill(frame)
    assert "digits" in answered(page, "5") and answered(page, "5.001") == "Right."


def inspected(page):
    return " ".join(page.inner_text(".inspected").split())


@pytest.mark.parametrize("ids, positions", [([1, 2, 1], ["0", "2"]), ([[1, 2], [0, 1]], ["0, 0", "1, 1"])])
def test_a_row_that_is_looked_up_twice_shows_both_terms(explored, ids, positions):
    C, factors = mg.Tensor(np.ones((4, 2)), name="C"), np.arange(1.0, 2 * np.size(ids) + 1).reshape(*np.shape(ids), 2)
    page = explored((C[ids].named("e") * factors).sum(), view="graph")
    box(page, "C").press("Enter")
    page.locator("#about td[data-cell='3']").last.click()
    terms = factors[np.equal(ids, 1), 1]
    assert f"∂L/∂C[1, 1] = {terms.sum():g}, the sum of 2 contributions" in inspected(page)
    assert page.locator(".chart .link").all_inner_texts() == [f"e, position {at}" for at in positions]
    assert page.locator(".chart .amount").all_inner_texts() == [f"{term:g}" for term in terms]
    assert f"ids {', '.join(map(str, np.ravel(ids)))}" in inspected(page)


def test_every_cell_of_a_large_array_can_be_reached(explored):
    W, b = mg.Tensor(np.arange(600.0).reshape(30, 20), name="W"), mg.Tensor(np.arange(30.0), name="b")
    page = explored((W * W).sum().named("s") + (3 * W).sum().named("t") + (b * b).sum(), view="graph")
    box(page, "W").press("Enter")
    page.get_by_label("From row").fill("29")
    for _ in range(2):
        page.get_by_role("button", name="Later columns").click()
    page.locator("#about td").last.click()
    assert "W[29, 19] = 599 ∂L/∂W[29, 19] = 1.2e+03, the sum of 3 contributions" in inspected(page)
    assert page.locator(".chart .amount").all_inner_texts() == ["599", "599", "3"]
    page.keyboard.press("Escape")
    box(page, "b").press("Enter")
    page.get_by_label("From row").fill("25")
    page.locator("#about td").last.click()
    assert "b[29] = 29 ∂L/∂b[29] = 58" in inspected(page)


def test_every_weight_of_the_layers_opens_its_panel(explored, feedforward_loss, rnn):
    for L in (feedforward_loss, rnn.loss("the keys", "are")):
        page, steps = explored(L), Steps(L)
        for name in map(steps.chain.name, steps.update):
            page.locator(f".layers .weight[aria-label='{name}'] > rect").first.click()
            assert page.text_content("#about h3") == name
            page.keyboard.press("Escape")


def test_a_notice_covers_nothing(explored, feedforward_loss):
    page = explored(feedforward_loss + (mg.Tensor(0.1, name="r") ** 2).named("penalty"), view="layers")
    for width in (1280, 390):
        resize(page, width)
        page.evaluate("for (let i = 1; i < 99 && !document.querySelector('.due'); i++) stepper.go(i)")
        notice, others = page.locator(".elsewhere"), [page.locator(x).bounding_box() for x in ("#graph", ".views")]
        at = notice.bounding_box()
        assert notice.is_visible() and page.locator(".advice").is_hidden()
        assert at["y"] + at["height"] <= others[0]["y"] and at["x"] >= others[1]["x"] + others[1]["width"]


@pytest.mark.parametrize("width", [848, 390])
def test_a_wide_picture_fits_a_notebook_and_can_be_enlarged(visit, tmp_path, feedforward_loss, width):
    shown = "".join(mg.explore(L)._repr_html_() for L in (mm.neuron().L, mm.two_step_rnn().L, feedforward_loss))
    (tmp_path / "notebook.html").write_text(
        f'<meta charset="utf-8"><div style="width:{width}px">{shown}</div>', "utf-8"
    )
    for frame in visit(tmp_path / "notebook.html").frames[1:]:
        picture, stage = frame.locator("#graph > svg:visible"), frame.locator("#graph")
        frame.frame_element().evaluate("frame => frame.scrollIntoView()")
        for _ in range(50):  # a frame may load before it has a size, and fits at its next painting
            if width < 700 or picture.bounding_box()["x"] >= 0:
                break
            frame.wait_for_timeout(100)
        if width < 700:  # a phone opens close up, to be legible
            frame.click("#fit")
        fitted = picture.bounding_box()
        assert fitted["width"] <= stage.bounding_box()["width"] and fitted["x"] >= stage.bounding_box()["x"]
        frame.click("#in")
        assert picture.bounding_box()["width"] > 1.3 * fitted["width"]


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
