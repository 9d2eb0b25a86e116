// The controls: stepping, playing and scrubbing; panning and zooming; clicking a box.

const LEGIBLE = 0.56; // below this scale the graph is given a close-up beside it
const SMALLEST_TERMS = 0.7;
const SECONDS_A_FRAME = 2.5;

const $ = (id) => document.getElementById(id);
const frames = story.frames, last = frames.length - 1;
const svg = $("graph").firstElementChild;
const lens = new View($("lens").appendChild(svg.cloneNode(true))), graph = new View(svg);
let at = 0, timer = null, zoomed = false;

// Frames

function tell(frame) {
  $("title").replaceChildren(...proseOf(frame.title));
  $("words").replaceChildren(...proseOf(frame.words));
  const terms = $("terms");
  terms.replaceChildren(...frame.terms.map(termOf));
  // A second row would take room from the graph in every frame, so a row that is a little too wide shrinks.
  terms.style.cssText = "width: max-content";
  const zoom = Math.min(1, $("title").offsetWidth / (terms.offsetWidth + 8));
  terms.style.cssText = zoom < SMALLEST_TERMS ? "" : `zoom: ${zoom}; flex-wrap: nowrap`;
}

function go(index) {
  at = Math.min(Math.max(index, 0), last);
  const frame = frames[at], state = stateAt(at);
  graph.paint(state);
  if (zoomed && frame.lit.length) graph.reveal(graph.around(frame.lit));
  if (!$("close-up").hidden) {
    lens.paint(state);
    focusLens(frame.lit.length ? frame.lit : frames[1].lit);
  }
  tell(frame);
  $("scrub").value = at;
  $("count").textContent = `${at + 1} of ${frames.length}`;
  $("back").ariaDisabled = at === 0;
  $("next").ariaDisabled = at === last;
  $("tip").hidden = true;
  for (const tab of document.querySelectorAll("[data-phase]")) tab.ariaCurrent = tab.dataset.phase === frame.phase;
  if (at === last) pause();
}

/** Show as much of what is lit as stays legible. The first of them matters most. */
function focusLens([first, ...others]) {
  const kept = [first];
  for (const id of others) if (lens.scaleToFit(lens.around([...kept, id])) >= LEGIBLE) kept.push(id);
  const area = lens.around(kept);
  lens.show(area, Math.min(lens.scaleToFit(area), 0.95));
}

function pause() {
  clearInterval(timer);
  timer = null;
  $("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  timer = setInterval(() => go(at + 1), 1000 * SECONDS_A_FRAME);
  $("play").textContent = "Pause";
  go(at === last ? 0 : at + 1);
}

function jump(index) {
  pause();
  go(index);
}

// Room

/** Give the caption the height of the tallest. Frames of one build are alike, so one of each is measured. */
function sizeCaption() {
  const build = ({ words, terms }) => [words.join("").length >> 4, terms.map(([, , lines, grid]) => {
    const window = story.windows[story.grids[grid]?.window];
    return [lines.map((line) => line.length >> 3), window?.rows.length, window?.columns.length, window?.telling];
  })];
  $("caption").style.height = "";
  const heights = [...new Map(frames.map((frame) => [String(build(frame)), frame])).values()].map((frame) => {
    tell(frame);
    return $("caption").offsetHeight;
  });
  $("caption").style.height = `${Math.max(...heights)}px`;
}

/** If the whole graph is too small to read, a close-up goes beside it or below it, whichever leaves it larger. */
function arrange() {
  sizeCaption();
  const scaleWith = (shown, stacked) => {
    $("close-up").hidden = !shown;
    $("stage").classList.toggle("stacked", stacked);
    return graph.scaleToFit(graph.whole);
  };
  if (scaleWith(false, false) < LEGIBLE) scaleWith(true, scaleWith(true, true) > scaleWith(true, false));
  zoomed ? graph.pan(0, 0) : fit();
  go(at);
}

function fit() {
  zoomed = false;
  graph.show(graph.whole);
}

function zoom(...how) {
  zoomed = true;
  graph.zoom(...how);
}

// Details

function choose(node) {
  const id = node && (story.tags[node.dataset.id] ?? node.dataset.id);
  for (const other of document.querySelectorAll(".node")) other.classList.toggle("chosen", other.dataset.id === id);
  $("details").hidden = !node;
  if (!node) return;
  pause();
  $("about").replaceChildren(...detailsOf(story.boxes[id]));
  const { left, right } = node.getBoundingClientRect();
  $("details").classList.toggle("left", left + right > innerWidth); // on the side away from the box
  $("details").scrollTop = 0;
}

// Events

const actions = {
  back: () => jump(at - 1),
  next: () => jump(at + 1),
  first: () => jump(0),
  last: () => jump(last),
  play: playOrPause,
  in: () => zoom(1.4),
  out: () => zoom(1 / 1.4),
  fit,
  close: () => choose(null),
};
const keys = {
  ArrowLeft: "back", ArrowRight: "next", PageUp: "back", PageDown: "next", Home: "first", End: "last",
  " ": "play", "+": "in", "=": "in", "-": "out", 0: "fit", Escape: "close",
};

for (const [id, action] of Object.entries(actions)) $(id)?.addEventListener("click", action);
for (const tab of document.querySelectorAll("[data-phase]")) {
  tab.addEventListener("click", () => jump(frames.findIndex((frame) => frame.phase === tab.dataset.phase)));
}
$("scrub").addEventListener("input", () => jump(Number($("scrub").value)));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.target.matches(".node")) return choose(event.target);
  if (!(event.key in keys) || (event.key === " " && event.target.matches("button"))) return;
  event.preventDefault();
  actions[keys[event.key]]();
});

let drag = null;
$("stage").addEventListener("pointerdown", ({ target, button, clientX: x, clientY: y }) => {
  if (button === 0) drag = { x, y, target, moved: false };
});
addEventListener("pointerup", () => {
  if (drag && !drag.moved) choose(drag.target.closest(".node"));
  drag = null;
});
addEventListener("pointermove", ({ target, buttons, clientX: x, clientY: y }) => {
  if (!buttons) drag = null; // it was let go outside the page
  if (drag && (drag.moved ||= Math.hypot(x - drag.x, y - drag.y) > 4) && $("graph").contains(drag.target)) {
    zoomed = true;
    graph.pan(x - drag.x, y - drag.y);
    Object.assign(drag, { x, y });
  }
  const tip = $("tip");
  tip.hidden = !target.tip;
  if (tip.hidden) return;
  tip.textContent = target.tip;
  tip.style.left = `${Math.max(0, Math.min(x - tip.offsetWidth / 2, innerWidth - tip.offsetWidth))}px`;
  tip.style.top = `${y - 36}px`;
});
$("graph").addEventListener("wheel", (event) => {
  if (window !== top && !event.ctrlKey) return; // inside a notebook the wheel scrolls the notebook
  event.preventDefault();
  const { x, y, width, height } = $("graph").getBoundingClientRect();
  zoom(1.004 ** -Math.max(-60, Math.min(event.deltaY, 60)), event.clientX - x - width / 2, event.clientY - y - height / 2);
}, { passive: false });

// Start

for (const node of graph.nodes) node.tabIndex = 0;
$("scrub").max = last;
$("key").append(...story.key.map(keyOf), element("span", "", "Click a box for its derivation."));
$("key").append(...story.notices.map((notice) => element("span", "notice", notice)));
addEventListener("resize", arrange);
arrange();
