// The page: it holds the student's work, asks Python about it, and shows the reply.

import { BLANK, addressOf, isRate, remembered, workIn } from "./address.js";
import { $, copy, harmless, saveSvg } from "./dom.js";
import { Editor } from "./editor.js";
import { examples } from "./examples.json";
import "./page.css";
import "./stepper.css";
import { cannotStart, showDerivation, showHomework, showProgress, wait } from "./panes.js";
import { showTraining } from "./plots.js";
import { Python, Stopped } from "./python.js";
import { Values } from "./values.js";

const PATIENCE = 600; // milliseconds before Stop shows
const PACE = 90; // milliseconds between pictures while training, so that the eye can follow
const REST = 150; // milliseconds for which a dragged value rests before all that was left out follows
const narrow = matchMedia("(max-width: 800px)");

let work; // the program with its values and settings, as in the address
let hasRun = false; // a program from a link has not, until Run is pressed
let shown = null; // the last reply, if it was about this work and had a picture
let language; // of the text in the editor, which may be newer than the work
let pending = null; // what is wished, and not yet asked
let busy = null; // a promise, while Python is being asked
let cell = null; // of the chosen value
let losses = [], isPlaying = false, saving, resting;

const python = new Python(showProgress);
const editor = new Editor($("editor"), { onEdit: edited, onRun: run });
const values = new Values({
  onSet: set,
  onTick: (kind, name, isTicked) => change({ [kind]: { ...work[kind], [name]: isTicked } }),
  onChoose: choose,
});
const stepper = new Stepper($("picture"), {
  onChoose: (name) => choose(name, null),
  onChange: stepped,
  diagnose: async (frame, typed) => (await request({ ...work, guess: [frame, typed] })).diagnosis,
  newNumbers: () => ask({ ...editedProgram(), shuffle: true }),
});

// Asking Python

function request({ step, ...about }) { // the step is the page's own business
  return python.ask("answer", { ...about, cell, direction: narrow.matches ? "down" : null });
}

/** One request is under way at a time. Whatever is wished meanwhile goes into the next, so a drag never lags behind. */
function ask(wish = {}) {
  pending = { ...pending, ...wish };
  document.body.ariaBusy = true;
  return (busy ??= fulfilAll());
}

async function fulfilAll() {
  while ((await python.ready.then(() => true, cannotStart)) && pending) {
    const wish = pending;
    const takesLong = () => (wish.program && pending?.program ? python.restart() : ($("stop").hidden = false));
    const timer = setTimeout(takesLong, PATIENCE);
    pending = null;
    if (wish.program || hasRun) await fulfil(wish).catch(broken); // only Run starts a program
    clearTimeout(timer);
    $("stop").hidden = true;
    if (wish.program && shown?.isPartial) pending ??= {}; // it failed, and the picture that stays must catch up
    if (!pending) break;
  }
  busy = null;
  document.body.ariaBusy = false;
}

async function fulfil({ program, reset, edits, train = 0, shuffle = false, layout = false }) {
  const asked = work, began = performance.now(), { tab } = work;
  const start = { ...program, values: { ...(reset ? {} : work.values), ...edits } };
  const shape = program || layout ? null : shown?.picture.shape;
  const isFirstPicture = !shown, isDragged = Boolean(edits && resting);
  const hurried = tab === "derivation" && (isFirstPicture || isDragged);
  const quick = (isPlaying || isDragged) && !program && !isFirstPicture && stepper.viewName === "layers";

  const reply = await request({ ...work, ...start, train, shuffle, shape, quick, hurried });
  if (asked !== work) return; // another example was opened meanwhile
  if (program || !reply.error) $("printed").textContent = reply.printed;
  if (reply.error) return fail(reply.error, program ?? work, tab);

  const step = program && differs(program) ? 0 : work.step;
  Object.assign(work, start, reply.values && { values: reply.values, starts: reply.starts });
  if (program) remembered("ran", work.code);
  hasRun = true;
  if (!isEdited()) report({});
  if (!reply.losses) return showWithoutPicture(reply);
  const goesOn = !(reset || edits || shuffle) && reply.losses[0] === losses.at(-1); // as after an edit to a comment
  losses = [...(goesOn ? losses.slice(0, -1) : []), ...reply.losses];
  $("typeset").classList.toggle("behind", hurried);
  if (hurried && isFirstPicture) pending ??= {};
  show(quick ? withLayers(reply) : reply);
  if (program || isFirstPicture) showTab(step);
  if (train) setTimeout(keepPlaying, began + PACE - performance.now());
}

/** A stray space or empty line at its end is no change. */
function differs({ code, language }) {
  return code.trimEnd() !== work.code.trimEnd() || language !== work.language;
}

function isEdited() {
  return differs({ code: editor.text, language });
}

/** What is trained or renumbered is the program in the editor, so that must run first. */
function editedProgram() {
  return isEdited() ? { program: { code: editor.text, language } } : {};
}

function run() {
  play(false);
  if (!$("stop").hidden) python.restart();
  cell = null;
  python.ready.then(() => wait("Running …"), cannotStart);
  ask({ program: { code: editor.text, language }, train: 0 });
}

function set(name, value) {
  resting = clearTimeout(resting);
  if (isOverview()) resting = setTimeout(() => ((resting = null), ask()), REST);
  ask({ edits: { ...pending?.edits, [name]: value } });
}

function choose(chosen, index) {
  if (work.tab === "practise") return;
  cell = index;
  change({ chosen, tab: "derivation" });
}

function change(settings) {
  const isNewTab = settings.tab && settings.tab !== work.tab;
  Object.assign(work, settings);
  if (isNewTab) play(false);
  if (isNewTab) showTab();
  showSettings();
  keep();
  ask(hasRun && isNewTab && !shown ? editedProgram() : {}); // there is no old picture to stay with
}

/** Check the program in the editor. An example has no homework in it, so it gives way to the one that has. */
function findMistake() {
  if ($("examples").value) return openExample(examples.find(({ tab }) => tab === "mistake"));
  language = "python";
  hidePicture();
  change({ tab: "mistake" });
  run();
}

// Showing

/** While a model trains or a value is dragged, only its layers are drawn anew. The rest follows when it pauses. */
function withLayers(reply) {
  const layers = { ...shown.picture.layers, svg: reply.layers };
  return { ...shown, ...reply, isPartial: true, svg: null, picture: { ...shown.picture, layers } };
}

function hidePicture() {
  shown = null;
  delete document.body.dataset.shown;
  $("homework").hidden = true;
}

/** The program ran, but it is homework to be checked, or it has no loss to draw. */
function showWithoutPicture({ homework, notice }) {
  play(false);
  hidePicture();
  showSettings();
  keep();
  if (notice) {
    const advice = /\bminigrad/.test(work.code) || work.language !== "python" ? "" : " To check gradients written in NumPy, press Find my mistake.";
    return wait(`The program ran. ${notice.line ? `Line ${notice.line}: ` : ""}${notice.message}${advice}`);
  }
  const mark = showHomework(homework);
  if (!isEdited()) editor.mark(mark);
}

function show(reply) {
  const { picture, svg, controls, derivation } = reply;
  shown = null; // loading a picture is no choice of view by the student
  Object.assign(document.body.dataset, { shown: "", trainsItself: reply.trainsItself });
  $("homework").hidden = true;
  for (const key of picture.layers ? ["svg", "after"] : []) picture.layers[key] = harmless(picture.layers[key]);
  if (svg) stepper.load(picture, harmless(svg));
  shown = reply;
  if (svg) stepper.show(work.view);
  else stepper.renumber(picture);
  values.show(controls, { ...work.values, ...pending?.edits });
  if (derivation) showDerivation(derivation);
  if (showTraining(losses, reply)) play(false);
  showSettings();
  keep();
}

function showTab(step = 0) {
  document.body.dataset.tab = work.tab;
  if (work.tab !== "mistake") $("homework").hidden = true;
  if (!shown) return;
  stepper.jump(step);
  stepper.practise(work.tab === "practise");
  if (isOverview()) stepper.jump(stepper.finished);
}

/** In these tabs the picture stands whole and finished, with only the chosen value lit. */
function isOverview() {
  return ["derivation", "train"].includes(work.tab);
}

function stepped({ frame, view }) {
  if (!shown) return;
  if (shown.picture.layers) work.view = view;
  work.step = work.tab === "steps" ? frame : 0;
  keep();
  if (!isOverview()) return;
  if (frame !== stepper.finished) return stepper.go(stepper.finished);
  stepper.view.light((shown.derivation?.boxes ?? []).filter((id) => stepper.view.parts.has(id)));
  if (stepper.view.steered) return;
  const closeUp = narrow.matches && view === "layers"; // a phone has room for the prediction alone
  stepper.view.fit(closeUp);
  if (closeUp) stepper.view.reveal([stepper.view.nodes.findLast((node) => node.dataset.id !== "loss").dataset.id]);
}

function showSettings() {
  for (const tab of $("tabs").children) tab.ariaPressed = tab.dataset.tab === work.tab;
  for (const button of $("languages").children) button.ariaPressed = button.dataset.language === language;
  if (document.activeElement !== $("lr")) $("lr").value = work.lr;
  if (document.activeElement !== $("lr-slider")) $("lr-slider").value = Math.log10(work.lr);
  $("reset").disabled = !Object.keys(work.values).length;
  $("save").disabled = !shown;
  $("outdated").hidden = !hasRun || !isEdited();
  $("examples").value = examples.find(({ code }) => code === editor.text)?.title ?? "";
}

/** Show an error, or with none, clear it. It is marked in the editor only if that still holds the program. */
function report(error, program) {
  $("error").hidden = !error.message;
  $("error").textContent = (error.line ? `Line ${error.line}: ` : "") + (error.message ?? "");
  editor.mark(program?.code === editor.text ? error : {});
}

function fail(error, program, tab) {
  report(error, program);
  if (!pending?.program) pending = null;
  play(false);
  if (tab === "mistake") hidePicture();
  if (shown) values.show(shown.controls, work.values);
  else wait("Change the program, and press Run.");
  showSettings();
}

function broken(error) {
  if (error instanceof Stopped) return pending?.program || fail({ message: "Stopped." });
  fail({ message: `Python has failed: ${error.message}` });
  python.restart();
}

// Training

function play(on) {
  const pauses = isPlaying && !on;
  document.body.dataset.playing = isPlaying = on;
  if (pauses) ask();
  $("train").textContent = on ? "Pause" : "Play";
  keepPlaying();
}

function step() {
  play(false);
  ask({ ...editedProgram(), train: (pending?.train ?? 0) + 1 });
}

function reset() {
  play(false);
  if (shown) ask({ reset: true, edits: null, train: 0 });
  else change({ values: {} });
}

/** The first steps are shown one by one, and later ones several at a time. */
function keepPlaying() {
  if (isPlaying) ask({ ...editedProgram(), train: Math.min(1 + Math.floor(losses.length / 10), 6) });
}

// Keeping and sharing

function address() {
  return addressOf({ ...work, code: editor.text, language });
}

/** Browsers refuse to change an address many times a second. */
function keep() {
  saving ??= setTimeout(keepNow, 350);
}

function keepNow() {
  saving = clearTimeout(saving);
  history.replaceState(null, "", address());
}

function edited() {
  if (isEdited()) play(false);
  showSettings();
  keep();
}

/** Nobody's program runs unasked, unless it is one of the examples or has just run here. */
function open({ title, damaged, ...opened }, isTrusted) {
  saving = clearTimeout(saving);
  work = { ...BLANK, ...opened };
  [hasRun, losses, language] = [false, [], work.language];
  play(false);
  pending = null;
  hidePicture();
  editor.text = work.code;
  $("printed").textContent = "";
  report({ message: damaged && "The link was cut short, so its values are lost." });
  showTab();
  showSettings();
  if (isTrusted) return run();
  python.ready.then(() => wait("Read the program, and press Run."), cannotStart);
}

function openExample(example) {
  keepNow();
  history.pushState(null, ""); // so that Back returns to the work before
  open(example, true);
  keepNow(); // at once: going back between two equal addresses tells the page nothing
}

async function save() {
  const { svg, error } = await request({ ...work, save: true, view: stepper.viewName });
  if (error) fail(error, work);
  else saveSvg(svg, "minigrad.svg");
}

// Events

$("run").onclick = run;
$("stop").onclick = () => {
  pending = null;
  python.restart();
};
$("reset").onclick = reset;
$("train").onclick = () => play(!isPlaying);
$("step").onclick = step;
$("lr").oninput = () => isRate($("lr").valueAsNumber) && change({ lr: $("lr").valueAsNumber });
$("lr").onblur = () => ($("lr").value = work.lr);
$("lr-slider").oninput = () => change({ lr: Number((10 ** $("lr-slider").value).toPrecision(2)) });
$("chosen").onchange = () => choose($("chosen").value, null);
$("examples").onchange = () => openExample(examples.find(({ title }) => title === $("examples").value));
$("enlarge").onclick = () => {
  $("enlarge").ariaPressed = $("enlarge").ariaPressed !== "true";
  $("derivation").scrollIntoView({ block: "nearest" });
};
$("save").onclick = save;
$("share").onclick = () => {
  keepNow();
  copy(location.href, $("share"));
};
for (const button of $("tabs").children) {
  button.onclick = () => {
    if (button.dataset.tab === "mistake") findMistake();
    else change({ tab: button.dataset.tab });
    if (narrow.matches) $("tabs").scrollIntoView();
    else if (["steps", "practise"].includes(work.tab)) $(work.tab === "steps" ? "next" : "answer").focus(); // ready for the keys
  };
}
for (const button of $("languages").children) {
  button.onclick = () => {
    if (button.dataset.language === language) return;
    language = button.dataset.language;
    if ($("examples").value) openExample(examples.find((example) => example.language === language));
    else edited();
  };
}
narrow.onchange = () => ask({ layout: true });
addEventListener("pagehide", () => {
  remembered("work", address()); // the address may be a moment behind
  remembered("losses", JSON.stringify(losses));
});
addEventListener("hashchange", ({ newURL }) => {
  const linked = workIn(new URL(newURL).hash);
  if (linked) open(linked, false);
});

// Start

$("examples").append(...examples.map(({ title }) => new Option(title)));
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const earlier = workIn((isReload && remembered("work")) || location.hash);
if (earlier) open(earlier, isReload && earlier.code === remembered("ran"));
else open(examples[0], true);
if (isReload) losses = JSON.parse(remembered("losses")) ?? [];
