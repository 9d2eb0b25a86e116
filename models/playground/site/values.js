// The inputs and weights: a slider for a number, a table for an array, and dragging either in the picture.

import { $, element, short } from "./dom.js";

const MOST_ROWS = 40, MOST_COLUMNS = 20;
const PIXELS_A_UNIT = 100;

const entry = (array, index) => index.reduce((part, i) => part[i], array);
const withEntry = (array, [i, ...rest], x) => (i === undefined ? x : array.with(i, withEntry(array[i], rest, x)));
const shapeOf = (array) => (Array.isArray(array) ? [array.length, ...shapeOf(array[0])] : []);
const indices = ([n, ...rest]) =>
  n === undefined ? [[]] : [...Array(n).keys()].flatMap((i) => indices(rest).map((index) => [i, ...index]));

export class Values {
  #controls = [];
  #values = {};
  #fields = []; // each input, with the name and the index of its number

  constructor({ onSet, onTick, onChoose }) {
    Object.assign(this, { onSet, onTick, onChoose });
    $("picture").addEventListener("pointerdown", (event) => this.#drag(event), { capture: true });
  }

  show(controls, values) {
    const look = (all) => JSON.stringify(all.map(({ boxes, ...rest }) => rest));
    const isSame = look(controls) === look(this.#controls);
    this.#controls = controls;
    this.#values = { ...values };
    if (!isSame) {
      const focused = document.activeElement.ariaLabel;
      this.#fields = [];
      const unknown = controls.filter((control) => control.unknown).map(({ name }) => name).join(", ");
      const advice = unknown && element("p", { className: "remark" }, `Nothing tells whether these are weights: ${unknown}. Tick those that learn.`);
      $("values").replaceChildren(advice, ...controls.map((control) => this.#row(control)));
      [...$("values").querySelectorAll("input")].find((input) => input.ariaLabel === focused)?.focus();
    }
    this.#fill();
    const draggable = controls.flatMap((control) => control.boxes);
    for (const box of $("picture").querySelectorAll(".node")) box.classList.toggle("draggable", draggable.includes(box.dataset.id));
  }

  #value = (control) => (Object.hasOwn(this.#values, control.name) ? this.#values[control.name] : control.start);

  #set(control, index, x) {
    if (!Number.isFinite(x)) return;
    this.onSet(control.name, (this.#values[control.name] = withEntry(this.#value(control), index, x)));
    this.#fill();
  }

  #fill() {
    for (const [input, control, index] of this.#fields) {
      const x = entry(this.#value(control), index) ?? NaN;
      input.classList.toggle("changed", x !== entry(control.start, index));
      if (input.isInUse) continue;
      if (input.type === "range") input.min = -(input.max = Math.ceil(Math.max(2, 2 * Math.abs(control.start), Math.abs(x))));
      input.value = short(x);
    }
  }

  #field(control, index, properties) {
    const ariaLabel = control.name + (index.length ? `[${index.join(", ")}]` : "");
    const input = element("input", { type: "number", step: "any", ariaLabel, ...properties });
    input.oninput = () => {
      input.isInUse = true;
      this.#set(control, index, input.valueAsNumber);
    };
    input.onchange = input.onblur = () => {
      input.isInUse = false;
      this.#fill();
    };
    input.onkeydown = (event) => {
      const change = input.type === "number" && { ArrowUp: 0.1, ArrowDown: -0.1 }[event.key];
      if (!change) return;
      event.preventDefault();
      input.isInUse = false;
      this.#set(control, index, Number((entry(this.#value(control), index) + change).toFixed(10)));
    };
    this.#fields.push([input, control, index]);
    return input;
  }

  #row(control) {
    const { name, start, learns, pinned } = control, shape = shapeOf(start);
    const title = element("b", { title: name }, name);
    const tick = (kind, checked, words, title) => {
      const box = element("input", { type: "checkbox", checked, ariaLabel: `${name} ${words}` });
      box.onchange = () => this.onTick(kind, name, box.checked);
      return element("label", { className: kind, title }, box, words);
    };
    const learning = learns === null ? "" : tick("learns", learns, "learns", "Training moves it");
    const ticks = element("div", { className: "ticks" }, learning, tick("pins", pinned, "pin", "New numbers leaves it alone"));
    if (!shape.length) {
      const slider = this.#field(control, [], { type: "range", step: 0.01, ariaLabel: `${name} slider` });
      return element("div", {}, title, slider, this.#field(control, []), ticks);
    }
    const size = element("span", { className: "remark" }, shape.join(" × "));
    const open = this.#controls.find((other) => Array.isArray(other.start)) === control;
    const table = element("details", { open }, element("summary", {}, title, size), this.#table(control, shape));
    return element("div", {}, table, ticks);
  }

  #table(control, shape) {
    const rows = indices(shape.slice(0, -1)), columns = indices(shape.slice(-1)), words = shape.length === 2 && control.labels?.[0];
    const table = element("table", {}, ...rows.slice(0, MOST_ROWS).map((row) => {
      const cells = columns.slice(0, MOST_COLUMNS).map((column) => element("td", {}, this.#field(control, [...row, ...column])));
      return element("tr", {}, words ? element("th", {}, words[row[0]]) : "", ...cells);
    }));
    if (rows.length > MOST_ROWS || columns.length > MOST_COLUMNS) {
      table.createCaption().append(`At most ${MOST_ROWS} rows and ${MOST_COLUMNS} columns are shown.`);
    }
    return element("div", { className: "cells" }, table);
  }

  #drag(down) {
    const id = down.target.closest(".node")?.dataset.id, index = down.target.index ?? [];
    const control = this.#controls.find(({ boxes }) => boxes.includes(id));
    if (!control || down.button || index.length !== shapeOf(control.start).length) return;
    const from = entry(this.#value(control), index), unit = Math.max(1, 10 ** Math.floor(Math.log10(Math.abs(from))));
    const until = new AbortController(), options = { signal: until.signal };
    let moved = false;
    down.stopPropagation(); // or the stepper would pan
    addEventListener("pointermove", (move) => {
      const pixels = Math.round(move.clientX - down.clientX);
      if ((moved ||= Math.abs(pixels) > 3)) this.#set(control, index, Number((from + (unit * pixels) / PIXELS_A_UNIT).toFixed(10)));
    }, options);
    addEventListener("pointercancel", () => until.abort(), options);
    addEventListener("pointerup", () => (until.abort(), moved || this.onChoose(control.name, index)), options);
  }
}
