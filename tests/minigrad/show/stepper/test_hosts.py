"""The step-through page in Firefox, and in a real JupyterLab."""

import json

import pytest

import minigrad as mg
import minigrad_models as mm


@pytest.fixture
def firefox(package, program, tmp_path):
    Marionette = package("marionette_driver.marionette").Marionette
    log = str(tmp_path / "firefox.log")
    driver = Marionette(bin=program("firefox-esr", "firefox"), headless=True, port=0, gecko_log=log)
    try:
        driver.start_session()
        driver.set_window_rect(width=1280, height=805)  # with its toolbars
        yield driver
    finally:
        driver.cleanup()
        driver.instance.profile.cleanup()


def test_firefox_steps_practises_and_opens_a_panel(firefox, rnn, faults_script, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    for L in (rnn.loss("the keys", "are"), mm.neuron().L):
        (page,) = mg.explore(L, tmp_path / f"{L.born}.html").files
        firefox.navigate(page.as_uri())
        faults, said = firefox.execute_script(f"return {faults_script}")
        assert not faults and "The new loss" in said
    firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).click(find(".lit > .outline")).perform()
    assert "0.6464" in find("#about").text
    find("#close").click()
    find("#practise").click()
    find("#answer").send_keys("0.75\ue007")  # and Enter
    assert find(".verdict").text == "Right."
    firefox.refresh()
    assert find("#title").text == "Compute b"


def test_a_page_made_off_screen_by_run_all_is_laid_out_when_it_is_reached(lab, browser, faults_script, tmp_path):
    filler = ["print('\\n' * 30)"] * 4
    sources = [*filler, "import minigrad as mg, minigrad_models as mm\nmg.explore(mm.neuron().L)", *filler, "6 * 7"]
    cells = [
        {"cell_type": "code", "source": s, "metadata": {}, "outputs": [], "execution_count": None} for s in sources
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    notebook = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "steps.ipynb").write_text(json.dumps(notebook))
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.goto(lab)
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        page.locator(".jp-OutputArea-output").get_by_text("42", exact=True).wait_for(state="attached")
        frame = page.locator("iframe[sandbox]")
        frame.evaluate("(frame) => frame.scrollIntoView()")
        steps = frame.element_handle().content_frame()
        steps.click("#next")
        assert steps.locator("#caption").bounding_box()["height"] > 120
        stage, boxes = steps.locator("#graph").bounding_box(), steps.locator("#graph .graph").bounding_box()
        assert boxes["width"] > 0.8 * stage["width"] and boxes["height"] <= stage["height"]
        assert steps.evaluate(faults_script)[0] == []
