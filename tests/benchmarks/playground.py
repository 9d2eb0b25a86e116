"""How long the playground takes to start in Chromium, and to follow a drag of the neuron's first weight.

minigrad playground
python tests/benchmarks/playground.py ADDRESS
"""

import shutil
import statistics
import sys
import time

from playwright.sync_api import sync_playwright

# From the slider's move to the frame that shows the new numbers, in milliseconds
DRAG = """async (value) => {
  const slider = document.querySelector("#values input[type=range]"), began = performance.now();
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
  do await new Promise(requestAnimationFrame);
  while (document.body.ariaBusy === "true");
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - began;
}"""

if __name__ == "__main__":
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(sys.argv[1])
        page.wait_for_selector("#graph > svg", timeout=0)
        print(f"first picture: {time.perf_counter() - began:.1f} s")
        page.wait_for_selector("#typeset .katex", timeout=0)
        print(f"its derivation: {time.perf_counter() - began:.1f} s")
        delays = [page.evaluate(DRAG, step / 20 - 1) for step in range(40)]
        began = time.perf_counter()
        page.wait_for_selector("#typeset:not(.behind)")
        print(f"the derivation, after the last move: {1000 * (time.perf_counter() - began):.0f} ms")
        print(f"a drag: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms")
