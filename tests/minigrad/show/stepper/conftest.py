import pytest


@pytest.fixture(scope="session")
def faults_script():
    """It steps through every frame, and gives what a reader would find wrong with any, and all that was said."""
    return """(() => {
      const $ = (id) => document.getElementById(id), rect = (part) => part.getBoundingClientRect();
      const within = (a, b) => Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) <= 1;
      const meets = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      const faults = new Set(), stage = rect($("graph")), caption = $("caption");
      let said = "";
      for (let more = true; more; more = $("next").ariaDisabled !== "true", $("next").click()) {
        const lit = [...document.querySelectorAll("svg:not(.away) .node.lit")], title = $("title").innerText;
        if (rect($("graph")).height !== stage.height) faults.add("the picture changed its size");
        if (caption.scrollHeight > caption.clientHeight + 1) faults.add(`cut off: ${caption.innerText}`);
        if (rect(caption).bottom > innerHeight + 1) faults.add("the numbers are off screen");
        if (lit.length && !lit.some((node) => meets(rect(node), stage))) faults.add(`out of sight: ${title}`);
        for (const text of lit.flatMap((node) => [...node.querySelectorAll("text")])) {
          const box = text.closest(".graph .node")?.firstElementChild;
          if (box && !within(rect(text), rect(box))) faults.add(`outside its box: ${text.textContent}`);
          if (0 < rect(text).height && rect(text).height < 9.5) faults.add(`too small: ${text.textContent}`);
        }
        said += document.body.innerText;
      }
      return [[...faults], said];
    })()"""
