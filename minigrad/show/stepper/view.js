// One drawing of the graph, which can show any frame and be panned and zoomed. Nothing in it ever moves a box.

const story = JSON.parse(document.getElementById("story").textContent);

/** A grid's cells, as [text, colour]. The last is a scalar, or an array's norm. */
function cellsOf(grid) {
  const texts = grid.window === undefined ? [] : grid.texts.split(" ");
  return [...texts.map((text, i) => [text, `#${grid.fills.slice(6 * i, 6 * i + 6)}`]), [grid.summary, grid.fill]];
}

/** What every slot holds at a frame, and which boxes and arrows have had their turn. */
function stateAt(index) {
  const readings = {}, reached = new Set(), done = new Set();
  for (const frame of story.frames.slice(0, index + 1)) {
    Object.assign(readings, frame.readings);
    for (const id of frame.lit) (frame.phase === "backward" ? done : reached).add(id);
  }
  if (index === story.frames.length - 1) done.clear(); // those gradients belong to the old parameters
  return { readings, reached, done, lit: new Set(story.frames[index].lit) };
}

class View {
  constructor(svg) {
    this.svg = svg;
    const { width, height } = svg.viewBox.baseVal;
    this.whole = { x: 0, y: 0, width, height };
    Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });
    this.parts = new Map([...svg.querySelectorAll("[data-id]")].map((g) => [g.dataset.id, g]));
    this.nodes = [...svg.querySelectorAll(".node")];
    this.edges = [...svg.querySelectorAll(".edge")];
    this.computed = new Set(story.frames.filter((f) => f.phase === "forward").flatMap((f) => f.lit));
    this.shown = {};
    for (const node of this.nodes) node.firstElementChild.classList.add("outline");
  }

  paint({ readings, reached, done, lit }) {
    for (const [id, grid] of Object.entries(readings)) {
      if (this.shown[id] !== grid) this.fill(this.parts.get(id), story.grids[grid]);
    }
    this.shown = readings;
    for (const node of this.nodes) {
      const id = node.dataset.id;
      node.classList.toggle("waiting", id in story.boxes && this.computed.has(id) && !reached.has(id));
      node.classList.toggle("lit", lit.has(id));
    }
    for (const edge of this.edges) {
      const id = edge.dataset.id;
      edge.classList.toggle("done", done.has(id));
      if (edge.classList.contains("lit") === lit.has(id)) continue;
      if (edge.classList.toggle("lit")) {
        edge.prepend(edge.querySelector("path").cloneNode());
        edge.firstElementChild.classList.add("halo");
      } else {
        edge.firstElementChild.remove();
      }
    }
  }

  /** Write a grid into a slot, whose polygons are its cells. */
  fill(slot, grid) {
    const cells = cellsOf(grid), window = story.windows[grid.window];
    slot.querySelectorAll(".reading").forEach((text) => text.remove());
    slot.querySelectorAll("polygon").forEach((polygon, i) => {
      const [words, colour] = cells[i], last = i === cells.length - 1;
      polygon.setAttribute("fill", colour);
      polygon.tip = last || !words ? null : `${placeIn(window, i)}  ${words}`;
      if (!words || !(last || window.numbers)) return;
      const text = document.createElementNS(this.svg.namespaceURI, "text");
      const [a, , b] = polygon.points, size = window ? 14 : 16;
      const attributes = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 + 0.35 * size, "font-size": size };
      Object.assign(attributes, { class: "reading", "text-anchor": "middle" });
      for (const [name, value] of Object.entries(attributes)) text.setAttribute(name, value);
      if (words.endsWith("?")) text.setAttribute("fill-opacity", 0.4);
      text.textContent = words;
      slot.append(text);
    });
  }

  /** The rectangle around some parts, in the units of the view box. */
  around(ids) {
    const boxes = [...ids].map((id) => this.parts.get(id).getBBox());
    const { e, f } = this.svg.firstElementChild.transform.baseVal.consolidate().matrix;
    const x = Math.min(...boxes.map((b) => b.x)), y = Math.min(...boxes.map((b) => b.y));
    const right = Math.max(...boxes.map((b) => b.x + b.width)), bottom = Math.max(...boxes.map((b) => b.y + b.height));
    return { x: x + e, y: y + f, width: right - x, height: bottom - y };
  }

  scaleToFit({ width, height }) {
    const { clientWidth, clientHeight } = this.svg.parentElement;
    return Math.min((clientWidth - 24) / width, (clientHeight - 16) / height, 1.5);
  }

  show(area, scale = this.scaleToFit(area)) {
    this.look(area.x + area.width / 2, area.y + area.height / 2, scale);
  }

  /** Centre the view on a point, at so many pixels to a unit. */
  look(x, y, scale) {
    if (!(scale > 0)) return; // a notebook may make the page while it is hidden
    const { clientWidth, clientHeight } = this.svg.parentElement;
    Object.assign(this, { x, y, scale });
    this.svg.classList.toggle("distant", scale < 0.18);
    // A transform only repaints, where a new view box would lay out every box again.
    const left = clientWidth / 2 - x * scale, top = clientHeight / 2 - y * scale;
    this.svg.style.transform = `translate(${left}px, ${top}px) scale(${scale})`;
  }

  pan(dx, dy) {
    this.look(this.x - dx / this.scale, this.y - dy / this.scale, this.scale);
  }

  /** Zoom, keeping still the point that lies so many pixels from the centre. */
  zoom(factor, dx = 0, dy = 0) {
    const scale = Math.min(Math.max(this.scale * factor, this.scaleToFit(this.whole) / 2), 6);
    const shift = 1 / this.scale - 1 / scale;
    this.look(this.x + dx * shift, this.y + dy * shift, scale);
  }

  /** If the middle of an area is out of sight, go there. */
  reveal(area) {
    const { clientWidth, clientHeight } = this.svg.parentElement;
    const across = Math.abs(area.x + area.width / 2 - this.x), down = Math.abs(area.y + area.height / 2 - this.y);
    if (2 * across * this.scale > clientWidth || 2 * down * this.scale > clientHeight) this.show(area, this.scale);
  }
}

/** A cell's index, in words where its tensor has them. */
function placeIn({ rows, columns, upright }, i) {
  const labels = [rows[Math.floor(i / columns.length)], upright ? "" : columns[i % columns.length]];
  return `[${labels.filter(Boolean).join(", ")}]`;
}
