// The controls: stepping and playing, practising, panning and zooming, and opening a box.

const SECONDS_A_FRAME = 2.5;
const SMALLEST_TERMS = 0.8;
const KEYS = {
  ArrowLeft: "back", ArrowRight: "next", PageUp: "back", PageDown: "next", Home: "first", End: "last",
  " ": "play", "+": "in", "=": "in", "-": "out", 0: "fit", Escape: "close",
};

/** Whether a typed number is the value, rounded to the digits typed if those are two or more. */
function agrees(typed, value, slack) {
  const [mantissa, exponent = 0] = typed.split(/e/i), digits = mantissa.replace(/\D/g, "").replace(/^0+/, "").length;
  const rounding = digits < 2 || typed.includes("/") ? 0 : 0.5 * 10 ** (exponent - (mantissa.split(".")[1] ?? "").length);
  return Math.abs(numberIn(typed) - value) <= slack + rounding + 1e-12 * Math.abs(value);
}

/** A decimal or a fraction. */
function numberIn(typed) {
  const [top, bottom = "1", ...more] = typed.split("/").map((part) => part.trim() || NaN);
  return more.length ? NaN : top / bottom;
}

/** Rounding must not pass the old number off as the new one. */
function showsChange(number, { answer, before, change }) {
  const isNear = (value) => Math.abs(number - value) < Math.abs(change) / 2;
  return Math.abs(change) <= 1e-12 * Math.abs(answer) || (number !== before && [answer, before + change].some(isNear));
}

/**
 * It fills `root`, which needs a height. The options, each of which may be left out:
 *   onChange({frame, view, practising})   onChoose(name, id), in place of the panel   newNumbers(), for a button
 *   diagnose(frame, number), which may promise a sentence on a wrong answer           keysFrom, by default root
 */
class Stepper {
  at = 0;
  views = {};
  practising = false;
  answered = new Set();

  constructor(root, options = {}) {
    Object.assign(this, { root, options });
    root.classList.add("stepper");
    root.tabIndex = -1;
    root.innerHTML = CONTROLS;
    this.$("#newNumbers").hidden = !options.newNumbers;
    this.listen();
    this.listenToPointers(this.$("#graph"));
    // Not the window's resize event: a notebook makes the page off screen, with no size, and sends none later.
    new ResizeObserver(() => this.data && this.arrangedFor !== this.size && this.arrange()).observe(root);
  }

  $(selector) {
    return this.root.querySelector(selector);
  }

  get view() {
    return this.views[this.viewName];
  }

  get size() {
    return `${this.root.clientWidth} × ${this.root.clientHeight}`;
  }

  get last() {
    return this.data.frames.length - 1;
  }

  /** The frame in which every value and every gradient stands. */
  get finished() {
    return this.data.frames.findLastIndex((frame) => frame.phase === "backward");
  }

  get asking() {
    return this.practising && Boolean(this.data.frames[this.at].question) && !this.answered.has(this.at);
  }

  // Content

  load(data, svg) {
    for (const view of Object.values(this.views)) view.svg.remove();
    this.views = { graph: new GraphView(svg, this.$("#graph")) };
    this.take(data);
    this.show(data.view);
  }

  /** New numbers in the old layout. False if they do not fit it. */
  renumber(data) {
    if (data.shape !== this.data?.shape) return false;
    this.take(data);
    this.go(this.at);
    return true;
  }

  take(data) {
    const answers = (story) => String(story?.frames.map((frame) => frame.question?.answer));
    if (answers(data) !== answers(this.data)) {
      this.answered.clear();
      this.$("#answer").value = this.$(".verdict").textContent = "";
    }
    this.data = data;
    this.at = Math.min(this.at, this.last);
    this.views.graph.number(data);
    const old = this.views.layers;
    old?.svg.remove();
    if (data.layers) this.views.layers = new LayersView(data, this.$("#graph"));
    if (old) {
      Object.assign(this.views.layers, { steered: old.steered }).look(old.x, old.y, old.scale);
      this.views.layers.svg.classList.toggle("away", this.viewName !== "layers");
    }
    this.$(".views").hidden = !data.layers;
    this.$("#scrub").max = this.last;
    this.$("#details").hidden = true;
  }

  show(name) {
    if (name in this.views) this.viewName = name;
    for (const [other, view] of Object.entries(this.views)) view.svg.classList.toggle("away", other !== this.viewName);
    for (const tab of this.root.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === this.viewName;
    const { key, notices } = this.viewName === "graph" ? this.data : { key: [], notices: [] };
    this.$("#key").replaceChildren(...key.map(keyOf), ...notices.map((text) => element("span", "notice", text)));
    this.arrange();
  }

  // Frames

  go(index) {
    this.at = Math.min(Math.max(index, 0), this.last);
    const frame = this.data.frames[this.at];
    this.view.paint(this.at, this.at - this.asking);
    this.view.reveal(this.view.lit.length ? this.view.lit : [this.view.nodes[0].dataset.id]);
    this.tell(frame, this.asking);
    this.$(".elsewhere").classList.toggle("due", this.at > 0 && !this.view.lit.length);
    this.$("#scrub").value = this.at;
    this.$("#count").textContent = `${this.at + 1} of ${this.last + 1}`;
    this.$("#back").ariaDisabled = this.at === 0;
    this.$("#next").ariaDisabled = this.at === this.last;
    this.$("#tip").hidden = true;
    for (const tab of this.root.querySelectorAll("[data-phase]")) tab.ariaCurrent = tab.dataset.phase === frame.phase;
    if (!this.$("#details").hidden) this.fillPanel();
    if (this.at === this.last || this.asking) this.pause();
    this.options.onChange?.({ frame: this.at, view: this.viewName, practising: this.practising });
  }

  jump(index) {
    this.pause();
    this.$("#answer").value = this.$(".verdict").textContent = "";
    this.$("#caption").scrollTop = 0;
    this.go(index);
  }

  tell(frame, asking) {
    const terms = this.$("#terms"), form = this.$(".question");
    this.$("#title").replaceChildren(...proseOf(frame.title));
    this.$("#words").replaceChildren(...proseOf(frame.words), ...(asking ? [] : proseOf(frame.moral)));
    if (form.contains(document.activeElement) && !frame.question) this.$("#next").focus({ preventScroll: true });
    this.$("#words").hidden = !(form.hidden = !(this.practising && frame.question));
    this.$(".asked").replaceChildren(math("span", "", frame.question?.label ?? ""));
    this.$(".check").textContent = asking ? "Check" : "Go on";
    terms.replaceChildren(...termsOf(this.data, frame, asking));
    // A second row would take room from the graph in every frame, so a row that is a little too wide shrinks.
    terms.style.cssText = "width: max-content";
    const zoom = Math.min(1, this.$("#title").offsetWidth / (terms.offsetWidth + 8));
    terms.style.cssText = zoom >= SMALLEST_TERMS ? `zoom: ${zoom}; flex-wrap: nowrap` : "";
  }

  pause() {
    this.timer = clearInterval(this.timer);
    this.$("#play").textContent = "Play";
  }

  playOrPause() {
    if (this.timer) return this.pause();
    this.timer = setInterval(() => this.go(this.at + 1), 1000 * SECONDS_A_FRAME);
    this.$("#play").textContent = "Pause";
    this.go(this.at === this.last ? 0 : this.at + 1);
  }

  /** Give the caption the height of the tallest, so that the picture stays still. Frames of one build are alike. */
  arrange() {
    const caption = this.$("#caption"), focused = document.activeElement;
    const bulk = ({ symbol, lines, window: w }) => [[symbol, ...lines].map((line) => line.length >> 3), w?.extent, w?.telling];
    const build = ({ words, moral, question, terms }) =>
      String([(words + moral).length >> 4, !question, terms.map((term) => bulk(unpacked(this.data, term)))]);
    this.arrangedFor = this.size;
    caption.style.height = "";
    const heights = [...new Map(this.data.frames.map((frame) => [build(frame), frame])).values()].map((frame) => {
      this.tell(frame, false);
      return caption.offsetHeight;
    });
    caption.style.height = `${Math.max(...heights) + 1}px`;
    this.view.steered ? this.view.pan(0, 0) : this.view.fit(true);
    this.go(this.at);
    if (caption.contains(focused)) focused.focus({ preventScroll: true });
  }

  /** The view, which from now on keeps the size that the reader gives it. */
  steer() {
    return Object.assign(this.view, { steered: true });
  }

  // Practice

  practise(on) {
    this.root.dataset.practising = this.$("#practise").ariaPressed = this.practising = on;
    this.answered.clear();
    this.arrange();
    if (on) this.askFrom(this.at < this.finished ? this.at : 0);
  }

  askFrom(start) {
    const index = this.data.frames.findIndex((frame, i) => i >= start && frame.question);
    this.jump(index < 0 ? this.last : index);
  }

  async check() {
    if (!this.asking) return this.askFrom(this.at + 1);
    const at = this.at, { question } = this.data.frames[at], { answer, slack, mistakes } = question;
    const typed = this.$("#answer").value.trim().replaceAll("−", "-").replaceAll(",", ".");
    const number = numberIn(typed);
    if (!Number.isFinite(number)) return this.judge("wrong", "Type a number, such as −0.25, 3/4 or 3e−5.");
    if (agrees(typed, answer, slack)) {
      if (showsChange(number, question)) return this.judge("right", "Right.");
      return this.judge("wrong", "Not yet. The change is small, so give enough digits to show it.");
    }
    const close = Math.abs(number - answer) < 0.03 * Math.abs(answer) || number === Number(answer.toPrecision(1));
    const advice = mistakes.find(([value]) => agrees(typed, value, 0.003 * Math.abs(value)))?.[1]
      ?? (close ? "It is close. Work with more digits." : await this.options.diagnose?.(at, number));
    if (at !== this.at || !this.asking) return; // the student went on while the diagnosis was made
    this.judge("wrong", `Not yet. ${advice ?? "It matches none of the usual mistakes."}`);
  }

  judge(kind, words) {
    if (kind !== "wrong") this.answered.add(this.at);
    this.go(this.at);
    Object.assign(this.$(".verdict"), { className: `verdict ${kind}`, textContent: words });
    this.$("#answer").select();
    this.$("#answer").focus();
    this.$(".question").scrollIntoView({ block: "nearest" }); // with all of a long hint, on a phone
  }

  // A box's panel

  /** Open the panel of a box, perhaps at one of its cells. Closing it gives the focus back to `node`. */
  choose(id, node, index) {
    const box = this.data.boxes[id], details = this.$("#details"), within = details.contains(document.activeElement);
    if (box && this.options.onChoose) return this.options.onChoose(box.name, id);
    for (const other of this.view.buttons) other.classList.toggle("chosen", this.view.boxOf(other) === id);
    details.hidden = !box?.terms;
    if (details.hidden) return within && this.opener?.focus({ preventScroll: true });
    this.pause();
    this.chosen = id;
    if (node) {
      const { left, right } = (this.opener = node).getBoundingClientRect(), page = this.root.getBoundingClientRect();
      details.classList.toggle("left", left + right > page.left + page.right); // on the side away from the box
    }
    this.fillPanel();
    details.scrollTop = 0;
    const cell = index && unpacked(this.data, box.terms[0]).window.indices.map(String).indexOf(String(index));
    (details.querySelector(`td[data-cell="${cell}"]`) ?? details).focus({ preventScroll: true });
  }

  fillPanel() {
    const box = this.data.boxes[this.chosen], within = this.$("#about").contains(document.activeElement);
    const withheld = [math("h3", "", box.title), element("p", "role", "Its numbers are hidden while you practise.")];
    const parts = this.practising ? withheld : panelOf(this.data, box, this.at > this.finished);
    this.$("#about").replaceChildren(...parts);
    if (within) this.$("#details").focus({ preventScroll: true });
  }

  // Events

  actions = {
    back: () => this.jump(this.at - 1),
    next: () => this.jump(this.at + 1),
    first: () => this.jump(0),
    last: () => this.jump(this.last),
    play: () => this.playOrPause(),
    in: () => this.steer().zoom(1.4),
    out: () => this.steer().zoom(1 / 1.4),
    fit: () => {
      this.view.fit(false);
      this.view.steered = this.view.scale < this.view.legible;
    },
    close: () => this.choose(null),
    practise: () => this.practise(!this.practising),
    check: () => this.check(),
    reveal: () => this.judge("shown", ""),
    newNumbers: async () => {
      await this.options.newNumbers();
      this.askFrom(0);
    },
  };

  listen() {
    this.root.addEventListener("click", ({ target, detail: byPointer }) => {
      const button = target.closest("button"), { phase, view, box, action = button?.id } = button?.dataset ?? {};
      if (!button || !this.data) return;
      if (phase) this.jump(this.data.frames.findIndex((frame) => frame.phase === phase));
      if (view) this.show(view);
      if (box) this.choose(box);
      this.actions[action]?.();
      // Left on the button, the focus would make the space bar press it again.
      if (this.asking && (byPointer || action === "practise")) this.$("#answer").focus();
      else if (phase || (byPointer && button.matches(":focus"))) this.$("#play").focus({ preventScroll: true });
    });
    this.$("#scrub").addEventListener("input", ({ target }) => this.jump(Number(target.value)));
    (this.options.keysFrom ?? this.root).addEventListener("keydown", (event) => {
      const { key, target } = event;
      if (!this.data || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
      if (target.id === "answer" && key === "Enter") this.check();
      else if ((target.id === "answer" && !key.startsWith("Page")) || (key === " " && target.matches("button"))) return;
      else if (key === "Enter" && target.matches("g[role]")) this.choose(this.view.boxOf(target), target);
      else if (event.shiftKey && key in ARROWS) this.steer().pan(...ARROWS[key].map((way) => -60 * way));
      else if (key in KEYS && (key === "Escape" || !target.closest("#details"))) this.actions[KEYS[key]]();
      else return;
      event.preventDefault();
    });
  }

  /** One pointer drags the picture or clicks a box; two pinch. */
  listenToPointers(stage) {
    const pointers = new Map(), tip = this.$("#tip");
    let clicked = null;
    stage.addEventListener("pointerdown", ({ pointerId, button, target, clientX: x, clientY: y }) => {
      if (button === 0) clicked = pointers.set(pointerId, { x, y }).size === 1 ? target : null;
    });
    addEventListener("pointermove", ({ pointerId, buttons, target, clientX: x, clientY: y }) => {
      if (!buttons) pointers.delete(pointerId); // it was let go outside the page
      const was = pointers.get(pointerId), other = [...pointers.values()].find((pointer) => pointer !== was);
      if (was && (!clicked || Math.hypot(x - was.x, y - was.y) > 4)) {
        const apart = (pointer) => Math.hypot(pointer.x - other.x, pointer.y - other.y) || 1;
        this.steer().pan((x - was.x) / pointers.size, (y - was.y) / pointers.size);
        if (other) this.view.zoom(apart({ x, y }) / apart(was), (x + other.x) / 2, (y + other.y) / 2);
        Object.assign(was, { x, y });
        clicked = null;
      }
      if ((tip.hidden = !target.tip || Boolean(buttons))) return;
      const page = this.root.getBoundingClientRect();
      tip.textContent = target.tip;
      tip.style.left = `${Math.max(0, Math.min(x - page.x - tip.offsetWidth / 2, page.width - tip.offsetWidth))}px`;
      tip.style.top = `${y - page.y - 36}px`;
    });
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));
    stage.addEventListener("click", ({ target, detail: byPointer }) => {
      const node = target.closest("g[role]");
      if (this.data && (clicked || !byPointer)) this.choose(node && this.view.boxOf(node), node, target.index);
      clicked = null;
    });
    stage.addEventListener("focusin", ({ target }) => {
      if (target.matches("g:focus-visible")) this.view.reveal([target.dataset.id]);
    });
    stage.addEventListener("wheel", (event) => {
      if ((window !== top || !this.options.keysFrom) && !event.ctrlKey) return; // the wheel scrolls the page around
      event.preventDefault();
      this.steer().zoom(1.004 ** -Math.max(-60, Math.min(event.deltaY, 60)), event.clientX, event.clientY);
    }, { passive: false });
  }
}
