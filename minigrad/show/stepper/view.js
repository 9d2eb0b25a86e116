// The pictures, which can show any frame and be panned and zoomed. Nothing in them ever moves a box.

class View {
  legible = 0.68; // the smallest scale at which its text can be read
  closeUp = 0.9; // the scale for a picture that is too large for that

  constructor(markup, stage) {
    stage.insertAdjacentHTML("beforeend", markup);
    const svg = stage.lastElementChild, { width, height } = svg.viewBox.baseVal;
    Object.assign(this, { svg, stage, whole: { x: 0, y: 0, width, height }, x: 0, y: 0, scale: 1 });
    Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });
    this.parts = new Map([...svg.querySelectorAll("[data-id]")].reverse().map((g) => [g.dataset.id, g]));
    this.nodes = [...svg.querySelectorAll(".node")];
    this.edges = [...svg.querySelectorAll(".edge")];
    for (const node of this.nodes) node.firstElementChild.classList.add("outline");
  }

  /** Make a button of each part that has a box's panel behind it. */
  offer(data) {
    this.data = data;
    this.buttons = [...this.nodes, ...this.svg.querySelectorAll(".weight")].filter((part) => this.boxOf(part) in data.boxes);
    for (const part of this.buttons) {
      Object.assign(part, { tabIndex: 0, role: "button", ariaLabel: data.boxes[this.boxOf(part)].name });
    }
  }

  light(ids) {
    this.lit = ids;
    for (const part of [...this.nodes, ...this.edges]) part.classList.toggle("lit", ids.includes(part.dataset.id));
    for (const halo of this.svg.querySelectorAll(".halo")) halo.remove();
    for (const line of this.svg.querySelectorAll(".edge.lit > :first-child, .layers .lit > .outline")) {
      line.before(line.cloneNode());
      line.previousSibling.setAttribute("class", "halo");
    }
  }

  /** The rectangle around some parts, in the units of the view box. */
  around(ids) {
    const page = this.svg.getBoundingClientRect(), scale = page.width / this.whole.width;
    const boxes = ids.map((id) => this.parts.get(id).getBoundingClientRect());
    const left = Math.min(...boxes.map((b) => b.left)), top = Math.min(...boxes.map((b) => b.top));
    const width = Math.max(...boxes.map((b) => b.right)) - left, height = Math.max(...boxes.map((b) => b.bottom)) - top;
    return { x: (left - page.left) / scale, y: (top - page.top) / scale, width: width / scale, height: height / scale };
  }

  scaleToFit({ width, height }) {
    return Math.min((this.stage.clientWidth - 16) / width, (this.stage.clientHeight - 8) / height, 1.5);
  }

  /** The whole picture, or as much of it as can be read. */
  fit(legibly) {
    const scale = this.scaleToFit(this.whole), across = this.scaleToFit({ ...this.whole, height: 1 });
    const isNotebook = window !== top && this.stage.clientWidth >= 700; // there, smaller type beats a cut picture
    const least = isNotebook ? 0.7 * this.legible : this.legible;
    const close = across < least ? this.closeUp : Math.min(this.closeUp, across);
    this.look(this.whole.width / 2, this.whole.height / 2, legibly && scale < least ? close : scale);
  }

  /** Bring as many of these parts into sight as will go, the first above all, by the shortest way. */
  reveal([first, ...others]) {
    if (!first || !this.stage.clientWidth) return;
    const kept = [first];
    for (const id of others) if (this.scaleToFit(this.around([...kept, id])) >= this.scale) kept.push(id);
    const area = this.around(kept);
    const towards = (centre, start, length, room, whole) => {
      const half = room / this.scale / 2, margin = Math.min(24, start, whole - start - length);
      const isSeen = centre - half <= start - margin && start + length + margin <= centre + half;
      if (isSeen) return centre;
      return whole < 2 * half ? whole / 2 : Math.min(Math.max(start + length / 2, half - 8), whole - half + 8);
    };
    const x = towards(this.x, area.x, area.width, this.stage.clientWidth, this.whole.width);
    this.look(x, towards(this.y, area.y, area.height, this.stage.clientHeight, this.whole.height), this.scale);
  }

  /** Centre the view on a point, at so many pixels to a unit. */
  look(x, y, scale) {
    if (!(scale > 0)) return; // a notebook may make the page while it is hidden
    Object.assign(this, { x, y, scale });
    this.svg.classList.toggle("distant", scale < 0.18);
    // A transform only repaints, where a new view box would lay out every box again.
    const left = this.stage.clientWidth / 2 - x * scale, top = this.stage.clientHeight / 2 - y * scale;
    this.svg.style.transform = `translate(${left}px, ${top}px) scale(${scale})`;
  }

  pan(dx, dy) {
    this.look(this.x - dx / this.scale, this.y - dy / this.scale, this.scale);
  }

  /** Zoom, keeping still a point of the window, or else the middle. */
  zoom(factor, clientX, clientY) {
    const { x, y, width, height } = this.stage.getBoundingClientRect();
    const scale = Math.min(Math.max(this.scale * factor, this.scaleToFit(this.whole) / 2), 6);
    const shift = 1 / this.scale - 1 / scale;
    this.look(this.x + (clientX - x - width / 2 || 0) * shift, this.y + (clientY - y - height / 2 || 0) * shift, scale);
  }
}

/** Graphviz's picture, whose slots are blank. */
class GraphView extends View {
  number(data) {
    this.offer(data);
    this.shown = {};
    for (const [id, [colour, width, number]] of Object.entries(data.arrows)) {
      const edge = this.parts.get(id), marker = edge.querySelector(".marker");
      edge.style.setProperty("--flow", colour);
      edge.style.setProperty("--width", width);
      if (!number) continue;
      const text = edge.querySelector("text:last-of-type"); // the label's last line
      Object.assign(text, { textContent: number }).classList.add("reading");
      text.setAttribute("x", (marker.points[0].x + marker.points[2].x) / 2);
    }
  }

  boxOf(node) {
    return this.data.tags[node.dataset.id] ?? node.dataset.id;
  }

  /** Light the frame `at`, and show what the frames up to `known` have found. */
  paint(at, known) {
    const { frames, grids } = this.data, readings = {}, done = new Set(), waiting = new Set();
    frames.forEach(({ phase, lit, readings: found }, i) => {
      if (i <= known) Object.assign(readings, found);
      if (i <= known && phase === "backward") lit.forEach((id) => done.add(id));
      if (i > at && phase === "forward") waiting.add(lit[0]);
    });
    if (at === frames.length - 1) done.clear(); // those gradients belong to the old parameters
    for (const id in readings) if (this.shown[id] !== readings[id]) this.fill(this.parts.get(id), grids[readings[id]]);
    this.shown = readings;
    for (const node of this.nodes) node.classList.toggle("waiting", waiting.has(node.dataset.id));
    for (const edge of this.edges) edge.classList.toggle("done", done.has(edge.dataset.id));
    this.light(frames[at].lit);
  }

  /** Write a grid into a slot, whose polygons are its cells, and then perhaps one for its norm. */
  fill(slot, grid) {
    const cells = cellsOf(grid), window = this.data.windows[grid.window];
    slot.querySelectorAll(".reading").forEach((text) => text.remove());
    slot.querySelectorAll("polygon").forEach((polygon, i) => {
      const [words, colour] = cells[i], last = i === cells.length - 1;
      polygon.setAttribute("fill", colour);
      polygon.index = window?.indices[i];
      polygon.tip = last || !words ? null : `${placeIn(window, i)}  ${words}`;
      if (!words || !(last || window.numbers)) return;
      const text = document.createElementNS(this.svg.namespaceURI, "text"), [a, , b] = polygon.points;
      const size = Math.min(window ? 14 : 16, Math.abs(b.x - a.x) / (0.56 * words.length));
      const attributes = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 + 0.35 * size, "font-size": size, class: "reading" };
      for (const [name, value] of Object.entries(attributes)) text.setAttribute(name, value);
      text.classList.toggle("unknown", words.endsWith("?"));
      text.textContent = words;
      slot.append(text);
    });
  }
}

/** The finished diagram, whose marks are hidden until their frame. */
class LayersView extends View {
  legible = 0.58; // its type is larger, and a part says little without the whole
  closeUp = 0.65;

  constructor(data, stage) {
    super(data.layers.svg, stage);
    this.svg.classList.add("layers");
    this.offer(data);
    for (const marks of new DOMParser().parseFromString(data.layers.after, "text/html").querySelectorAll(".value")) {
      marks.setAttribute("class", "after");
      this.parts.get(marks.parentNode.dataset.id).append(marks);
    }
  }

  boxOf(part) {
    return this.data.layers.boxes[part.dataset.id];
  }

  paint(at, known) {
    const { appears, lit } = this.data.layers, updated = at === lit.length - 1;
    for (const marks of this.svg.querySelectorAll(".value, .gradient, .after")) {
      const kind = marks.classList[0], id = marks.parentNode.dataset.id;
      marks.classList.toggle("away", kind === "after" ? !updated : updated || appears[kind][id] > known);
    }
    this.light(lit[at].filter((id) => this.parts.has(id)));
  }
}
