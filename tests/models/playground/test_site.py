"""The built site in Chromium. Starting Python takes seconds, so the tests share one page and open links in it."""

import json
import re
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, quote, urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest

from minigrad_models.playground.answers import answer
from minigrad_models.playground.building import build

MENU = tomllib.loads((files("minigrad_models.playground") / "examples.toml").read_text("utf-8"))["examples"]
SQUARE = "import minigrad as mg\nw = mg.Tensor(3.0)\nL = w * w + 1\nprint('it ran')"


class BareServer(SimpleHTTPRequestHandler):
    """It knows no types but the commonest, as some hosts do not."""

    def guess_type(self, path):
        return super().guess_type(path) if path.endswith((".html", ".css", ".js")) else "application/octet-stream"

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(browser, program, tmp_path_factory):
    program("npm")
    root = tmp_path_factory.mktemp("host")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_ENV", "production")  # npm then leaves out its tools, unless it is asked for them
        build(root / "a class" / "week 3")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(BareServer, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a%20class/week%203/"
        server.shutdown()


@pytest.fixture(scope="module")
def expect(package):
    expect = package("playwright.sync_api").expect
    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture(scope="module")
def tab(browser, site):
    """The page, and its faults: a script that fails, or a request for anything but the site's own files."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(120_000)
    context.on(
        "request", lambda request: request.url.startswith((site, "blob:", "data:")) or faults.append(request.url)
    )
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.goto(site + "index.html")
    yield settled(page), faults
    context.close()


@pytest.fixture
def page(tab):
    """With the neuron open."""
    page, faults = tab
    page.set_viewport_size({"width": 1280, "height": 720})
    yield example(page, "The neuron")
    assert not faults


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    return settled(page)


def example(page, title):
    page.get_by_label("Examples").select_option(title)
    return settled(page)


def follow(page, site, fragment):
    page.goto(f"{site}index.html#{fragment}")
    page.get_by_text("Read the program, and press Run.").wait_for()


def write(page, code):
    page.locator(".cm-content").press("ControlOrMeta+a")
    page.keyboard.insert_text(code)


def link(page):
    page.locator("#share").click()
    return page.url


def values_in(address):
    return json.loads(parse_qs(urlsplit(address).fragment)["values"][0])


def picture(page):
    return page.locator("#graph > svg:visible")


def box(page, start):
    return picture(page).locator(".node", has_text=re.compile(rf"^\s*{start}\s*=")).first


def value(page, name):
    return page.get_by_role("spinbutton", name=name, exact=True)


def layout(page):
    return [node.bounding_box() for node in picture(page).locator(".node > .outline").all()]


def test_the_neuron_has_a_graph_a_typeset_derivation_and_steps(page, expect):
    expect(picture(page)).to_contain_text("0.3077")
    expect(page.locator("#typeset .katex-html")).to_contain_text("0.3077")
    box(page, "w2").click()
    expect(page.locator("#typeset .katex-html")).to_contain_text("−0.728")
    press(page, "Steps")
    expect(picture(page)).not_to_contain_text("0.3077")
    page.locator("#next").click()
    expect(page.locator("#title")).to_contain_text("Compute b")


def test_dragging_a_box_changes_every_number_and_moves_nothing(page, expect):
    before, at = layout(page), box(page, "w1").bounding_box()
    page.mouse.move(at["x"] + 10, at["y"] + 10)
    page.mouse.down()
    page.mouse.move(at["x"] + 60, at["y"] + 10, steps=5)
    page.mouse.up()
    h = np.tanh(1.0 * 1.5)
    o = np.tanh(-0.3 * h)
    expect(value(page, "w1")).to_have_value("1")
    for number in (h, 1 - h**2, 0.5 * (1 - o) ** 2, (1 - o) * (1 - o**2) * 0.3 * (1 - h**2) * 1.5):
        expect(picture(page)).to_contain_text(f"{number:.4g}")
    expect(page.locator("#typeset:not(.behind) .katex-html")).to_contain_text(f"{number:.4g}")
    assert [(b["x"], b["y"]) for b in layout(page)] == [pytest.approx((b["x"], b["y"]), abs=2) for b in before]


def test_a_matrix_cell_can_be_edited(page, expect):
    write(page, "W = [[1, 2], [3, 4]]; x = [5, 6]\nL = sum(W x)")
    expect(picture(press(page, "Run"))).to_contain_text("56")
    page.get_by_label("W[1, 0]").fill("103")
    expect(picture(page)).to_contain_text("556")


def test_an_error_shows_at_its_line_and_keeps_the_picture(page, expect):
    write(page, "x = 1\nL = x + zebra\n")
    expect(press(page, "Run").get_by_role("alert")).to_contain_text("Line 2: zebra has no value")
    expect(page.locator(".cm-lintRange-error")).to_have_text("zebra")
    expect(picture(page)).to_contain_text("0.3077")
    expect(page.locator("#outdated")).to_be_visible()


def test_an_endless_loop_can_be_stopped_and_a_link_opened_meanwhile_still_waits(page, site, expect):
    write(example(page, "The neuron, in Python"), "while True: pass")
    page.get_by_role("button", name="Run").click()
    expect(press(page, "Stop").get_by_role("alert")).to_contain_text("Stopped")
    expect(picture(page)).to_contain_text("0.3077")
    page.get_by_label("Examples").select_option("XOR")  # it has to wait for Python to start again
    follow(page, site, "code=" + quote(SQUARE))
    assert settled(page).locator("#printed").text_content() == ""
    expect(press(page, "Run").locator("#printed")).to_have_text("it ran")


def test_another_example_ends_an_endless_loop_by_itself(page, expect):
    write(example(page, "The neuron, in Python"), "while True: pass")
    page.get_by_role("button", name="Run").click()
    expect(picture(example(page, "The neuron"))).to_contain_text("0.3077")
    assert not page.get_by_role("alert").count()


def test_stop_also_ends_a_run_that_was_waiting(page, expect):
    write(example(page, "The neuron, in Python"), "while True: pass")
    page.get_by_role("button", name="Run").dblclick()
    expect(press(page, "Stop").get_by_role("alert")).to_contain_text("Stopped")


def test_a_failed_run_in_training_leaves_the_trained_numbers_everywhere(page, expect):
    untrained = picture(press(example(page, "XOR"), "Full graph")).text_content()
    press(page, "Layers").locator("#train").click()
    expect(page.locator(".curve figcaption")).to_have_text(re.compile(r"after ([4-9]|\d\d+) steps"))
    write(page, "oops")
    assert picture(press(press(page, "Run"), "Full graph")).text_content() != untrained


def test_a_new_program_takes_none_of_the_steps_that_were_waiting(page, expect):
    write(press(page, "Train"), "w = 3\nL = w^2")
    page.evaluate("for (const id of ['step', 'step', 'run']) document.getElementById(id).click()")
    expect(settled(page).locator(".curve")).to_contain_text("L = 9 after 0 steps")


def test_a_stray_empty_line_loses_no_values(page):
    value(page, "w1").fill("7")
    settled(page).locator(".cm-content").press("ControlOrMeta+End")
    page.keyboard.press("Enter")
    assert values_in(link(page))["w1"] == values_in(link(press(page, "Run")))["w1"] == 7


@pytest.mark.parametrize(
    "work", [work for work in MENU if work.get("tab") != "mistake"], ids=lambda work: work["title"]
)
def test_each_example_trains_to_the_numbers_of_cpython(page, work):
    example(page, work["title"])
    assert picture(press(page, "Derivation")).count() == 1 and not page.locator(".katex-error").count()
    for name in ("Train", "One step", "One step"):
        press(page, name)
    request = {key: work[key] for key in ("code", "language", "lr")}
    ours, theirs = values_in(link(page)), json.loads(answer(json.dumps(request | {"train": 2})))["values"]
    assert ours.keys() == theirs.keys() and not page.get_by_role("alert").count()
    for name in theirs:  # the models are float32
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6 if "mm." in work["code"] else 1e-12, rtol=0)


def test_playing_with_too_large_a_rate_is_seen_to_diverge(page, expect):
    example(page, "Learning rates: a straight line").locator("#lr").fill("3")
    page.locator("#train").click()
    expect(page.locator("#verdict")).to_contain_text("diverged")
    expect(page.locator("#train")).to_have_text("Play")
    expect(page.locator(".curve")).to_contain_text("log scale")
    expect(press(page, "Reset").locator(".curve")).to_contain_text("L = 12.5 after 0 steps")


def test_the_decision_regions_move_in_training(page):
    before = example(page, "XOR").locator(".regions").screenshot()
    assert press(page, "One step").locator(".regions").screenshot() != before


@pytest.mark.parametrize("view", ["Layers", "Full graph"])
def test_a_model_goes_on_training_until_it_is_paused(page, expect, view):
    before = picture(press(example(page, "Feed-forward language model"), view)).text_content()
    page.locator("#train").click()
    expect(page.locator(".curve figcaption")).to_have_text(re.compile(r"after ([4-9]|\d\d+) steps"))
    assert picture(page).text_content() != before
    assert not press(page, "Pause").get_by_role("alert").count()
    page.locator("#train").click()
    expect(picture(example(page, "The neuron"))).to_contain_text("0.3077")


def test_a_language_model_opens_in_layers_on_the_students_own_lines(page, expect):
    (work,) = (work for work in MENU if work["title"] == "Feed-forward language model")
    write(example(page, work["title"]), work["code"].replace("books", "Bücher"))
    expect(press(page, "Run").locator("[data-view=layers]")).to_have_attribute("aria-pressed", "true")
    expect(picture(page)).to_contain_text("Bücher")


def test_practice_hides_accepts_diagnoses_and_renews(page, expect):
    def reply(typed):
        page.locator("#answer").fill(typed)
        page.locator("#answer").press("Enter")
        return page.locator(".question .verdict")

    expect(picture(press(page, "Practise"))).not_to_contain_text("0.75")
    expect(reply("0.75")).to_contain_text("Right")
    value(page, "w2").fill("1")
    expect(settled(page).locator(".question .verdict")).to_be_empty()
    press(page, "Reset")
    expect(reply("0.75")).to_contain_text("Right")
    page.locator("#answer").press("Enter")
    expect(reply("0.64")).to_contain_text("Right")  # 0.6351
    press(page, "Backward").locator("#next").click()
    if "back to y" in page.locator("#title").text_content():
        page.locator("#next").click()
    expect(reply("1.188")).to_contain_text("sign")
    expect(value(press(page, "New numbers"), "x")).not_to_have_value("1.5")


def test_a_link_holds_the_work_and_waits_for_run(page, site, expect):
    write(example(page, "The neuron, in Python"), SQUARE)
    value(press(page, "Run"), "w").fill("7")
    address = link(press(settled(page), "Practise"))
    other = page.context.new_page()
    other.goto(address)
    expect(other.locator("#status")).to_have_text("Read the program, and press Run.")
    press(other, "Derivation")
    assert other.locator("#printed").text_content() == ""
    expect(picture(press(other, "Run"))).to_contain_text("50")
    assert "tab=practise" in address
    value(other, "w").fill("9")
    link(settled(other))
    other.reload()
    expect(picture(other)).to_contain_text("82")
    press(press(other, "Steps"), "Next →")
    link(other)
    other.reload()
    expect(other.locator("#count")).to_have_text(re.compile("^2 of"))
    other.close()


def test_back_returns_to_the_work_before_an_example(page, expect):
    write(page, "mine = 1")
    example(page, "XOR").go_back()
    expect(page.locator(".cm-content")).to_have_text("mine = 1")
    page.go_forward()
    expect(page.get_by_label("Examples")).to_have_value("XOR")


def test_back_does_so_even_before_the_example_has_run(page, expect):
    write(page, "mine = 2")
    choose_and_go_back = "menu => { menu.value = 'XOR'; menu.onchange(); history.back(); }"
    page.get_by_label("Examples").evaluate(choose_and_go_back)
    expect(page.locator(".cm-content")).to_have_text("mine = 2")


def test_names_and_output_stay_text(page, site, expect):
    markup = "<img src=x onerror='window.broken=1'></script><b id=bold>"
    code = f"import minigrad as mg\nm = {markup!r}\nprint(m)\nL = mg.Tensor([[1.0]]).named(m, labels={{0: [m]}}).sum()"
    follow(page, site, "code=" + quote(code))
    expect(press(page, "Run").locator("#printed")).to_have_text(markup)
    expect(page.locator("#values summary b")).to_have_text(markup)
    write(page, f"raise ValueError({markup!r})")
    expect(press(page, "Run").get_by_role("alert")).to_contain_text(markup)
    assert not page.locator("img[src=x], #bold").count() and not page.evaluate("window.broken")


def test_markup_that_a_program_puts_into_its_picture_is_dropped(page, site, expect):
    code = f"""{SQUARE}
from minigrad.show.stepper import Steps
def once(self, real=Steps.svg):
    Steps.svg = real
    return real(self).replace("</svg>", "<text onclick='1'>smuggled</text><script></script><foreignObject/></svg>")
if Steps.svg.__name__ == "svg":
    Steps.svg = once
"""
    follow(page, site, "code=" + quote(code))
    expect(picture(press(page, "Run"))).to_contain_text("smuggled")
    assert not picture(page).locator("[onclick], script, foreignObject").count()


def test_the_picture_is_saved_as_svg(page):
    with page.expect_download() as saving:
        press(page, "Save SVG")
    root = ElementTree.parse(saving.value.path()).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg" and "0.3077" in "".join(root.itertext())


def test_it_works_by_keyboard(page, expect):
    write(page, "w = 1.5\nL = w^2")
    page.keyboard.press("ControlOrMeta+Enter")
    expect(picture(page)).to_contain_text("2.25")
    page.keyboard.press("Escape")
    page.wait_for_timeout(2100)  # CodeMirror by itself frees the Tab key for two seconds only
    for _ in range(100):
        if value(page, "w").evaluate("input => input === document.activeElement"):
            break
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement !== document.body")
    page.keyboard.press("ArrowUp")
    expect(picture(page)).to_contain_text("2.56")


@pytest.mark.parametrize("width, height", [(1280, 720), (390, 844)])
def test_it_fits_a_projector_and_a_phone(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    for name in ("Derivation", "Steps", "Practise", "Train", "Find my mistake"):
        size = press(page, name).evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
        assert size[0] <= width and (size[1] <= height or width < height)


def curve(page):
    return page.locator(".curve figcaption")


def run(page, code, language="Python"):
    write(page, code)
    return press(press(page, language), "Run")


LOOP = """import numpy as np, minigrad as mg
rng = np.random.default_rng(0)
x = rng.normal(size=(64, 1))
net = mg.nn.Sequential(mg.nn.Linear(1, 16, seed=rng), mg.nn.Tanh(), mg.nn.Linear(16, 1, seed=rng))
optimizer = mg.optim.Adam(net.parameters(), lr=0.02)
for _ in range(200):
    optimizer.zero_grad()
    loss = mg.mse(net(x), np.sin(x))
    loss.backward()
    optimizer.step()
print(f"{loss.item():.4g}")
"""
BY_HAND = "for p in net.parameters(): p.data -= 0.05 * p.grad"


@pytest.mark.parametrize("code", [LOOP, LOOP.replace("optimizer.step()", BY_HAND)], ids=["optimiser", "by hand"])
def test_a_program_that_trains_itself_shows_its_last_loss(page, expect, capsys, code):
    exec(code, {})
    last = capsys.readouterr().out.strip()
    expect(run(page, code).locator("#printed")).to_have_text(last)
    expect(curve(press(page, "Train"))).to_contain_text(f"loss = {last} ")
    assert float(press(page, "One step").inner_text("#printed")) < float(last)


def test_a_program_without_a_loss_prints_and_shows_no_other_programs_picture(page, expect):
    expect(run(page, "print(6 * 7)").locator("#printed")).to_have_text("42")
    expect(page.locator("#status")).to_contain_text("The program ran")
    assert not picture(page).count() and not page.get_by_role("alert").count()


def test_training_outlives_an_edit_a_failed_run_and_a_reload_until_reset(page, expect):
    (code,) = (work["code"] for work in MENU if work["title"] == "Feed-forward language model")
    first = curve(example(page, "Feed-forward language model")).inner_text()
    trained = curve(press(press(page, "One step"), "One step")).inner_text()
    edited = code.replace('start = "students', 'start = "teachers') + "# a remark"
    assert curve(run(page, edited)).inner_text() == trained != first
    assert "teachers" in picture(page).text_content()
    run(page, edited + "\n(").reload()
    page.get_by_text("Read the program, and press Run.").wait_for()
    assert curve(run(page, edited)).inner_text() == trained
    assert curve(press(page, "Reset")).inner_text() == first


def test_train_waits_for_a_program_that_runs(page, expect):
    before = curve(press(page, "Train")).inner_text()
    run(page, "w = 3\nL = w^2 +", "Formulas")
    for button in ("One step", "Play"):
        assert curve(press(page, button)).inner_text() == before and page.get_by_role("alert").is_visible()
    write(page, "w = 3\nL = w^2")
    expect(curve(press(page, "One step"))).to_have_text("L = 5.76 after 1 step")
    assert page.locator("#outdated").is_hidden()


def test_a_constant_is_neither_the_loss_nor_a_slider(page, expect):
    expect(curve(press(run(page, "w = 3\nE = w^2\neta = 0.1", "Formulas"), "Train"))).to_contain_text("E = 9 ")
    run(page, "import minigrad as mg\nsize, lr, x = 2, 0.5, 1.5\nL = 0.5 * (mg.Tensor([1] * size) * x).sum() ** 2")
    assert [slider.get_attribute("aria-label") for slider in page.locator("#values [type=range]").all()] == ["x slider"]


def test_new_numbers_keep_the_label_and_what_is_pinned_and_a_link_keeps_the_pins(page, expect):
    press(run(page, "w = 1.5; x = 2; y = 3; n = 2\nL = (y - w x)^n", "Formulas"), "Practise")
    page.get_by_label("x pin").check()
    settled(page).locator("#scrub").press("End")
    address = link(press(page, "New numbers"))
    assert set(values_in(address)) == {"w"} and "pins=" in address
    expect(page.locator("#answer")).to_be_visible()


def test_advice_fits_the_mistake(page, expect):
    expect(run(page, SQUARE, "Formulas").get_by_role("alert")).to_contain_text("This looks like Python")
    press(run(page, "w = 2\nL = exp(w^2)", "Formulas"), "Train").locator("#lr").fill("1000")
    expect(press(settled(page), "One step").locator("#verdict")).to_contain_text("smaller learning rate")
    assert not page.get_by_role("alert").count()


def test_on_a_phone_the_question_and_the_hint_are_in_view(page, expect):
    page.set_viewport_size({"width": 390, "height": 664})
    for title in ("The neuron", "XOR"):
        press(example(page, title), "Practise").locator("#answer").fill("77")
        expect(page.locator("#caption")).to_be_in_viewport(ratio=0.99)
        press(press(page, "Backward"), "Next →").locator("#answer").fill("77")
        expect(press(page, "Check").locator(".question .verdict")).to_contain_text("Not yet")
        for part in (".asked", "#answer", ".question .verdict"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_the_derivation_opens_with_its_formula_and_can_be_enlarged(page, expect):
    run(page, "W = [[1, 2], [3, 4]]; x = [5, 6]; y = [1, 0]\nL = 0.5 sum((W x - y)^2)", "Formulas")
    opening = page.locator("#typeset annotation").first.text_content().split("Step by step")[0]
    assert opening.count("partial") == 2 and "x^{\\top}" in opening  # ∂L/∂W, and no other gradient
    assert press(page, "Enlarge").locator("#typeset").bounding_box()["height"] > 600
    expect(picture(press(page, "Enlarge"))).to_be_visible()


def test_find_my_mistake_marks_the_line_and_a_link_carries_it(page, site, expect):
    marked = press(page, "Find my mistake").locator(".cm-line.marked")
    expect(marked).to_have_text("dz = dh * (1 - z**2)")
    expect(marked).to_have_attribute("data-rule", re.compile("∂.*/∂z = "))
    fragment = urlsplit(link(page)).fragment
    follow(example(page, "XOR"), site, fragment)
    expect(press(page, "Run").locator("#homework h2")).to_have_text("The mistake is in line 12")
    mended = parse_qs(fragment)["code"][0].replace("z**2", "h**2")
    write(example(page, "The neuron"), mended)
    expect(press(page, "Find my mistake").locator("#homework h2")).to_have_text("No mistake was found")
    assert not marked.count()
    expect(run(page, SQUARE).get_by_role("alert")).to_contain_text("No loss with gradients")
    expect(picture(press(page, "Derivation"))).to_contain_text("10")


def test_every_suspect_line_is_marked(page, expect):
    write(page, "def slope(w):\n    return w\nw = 1.5\nL = w**2\ndw = slope(w)")
    press(page, "Find my mistake")
    expect(page.locator("#homework h2")).to_have_text("Look at lines 2, 5")
    expect(page.locator(".marked")).to_have_count(2)


def test_after_a_drag_in_the_layers_the_steps_catch_up(page, expect):
    example(page, "XOR").get_by_label("W1[0, 0]").fill("0.125")
    press(settled(page), "Steps")
    expect(page.locator("#terms")).to_contain_text("0.125")
    page.locator("#scrub").press("End")
    expect(page.locator(".layers .after").first).to_be_visible()


def test_the_licences_are_there(page, site):
    licences = page.request.get(site + "licences.txt").text()
    assert all(name in licences for name in ("Mozilla Public", "Eclipse Public", "katex", "@codemirror/view", "NumPy"))
