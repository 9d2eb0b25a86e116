// The loss curve, and the decision regions of plots.py.

import { $, element, written } from "./dom.js";

const HOPELESS = 1e9; // a loss that has grown this many times over has diverged
const figure = (className, title, ...parts) => element("figure", { className }, element("figcaption", {}, title), ...parts);
const percent = (fraction) => `${100 * fraction}%`;

function dot(x, y, className) {
  const made = element("i", { className: `dot ${className}` });
  Object.assign(made.style, { left: percent(x), bottom: percent(y) });
  return made;
}

/** The plots and a word on them. It tells whether training has diverged. */
export function showTraining(losses, reply) {
  const [first, last] = [losses[0], losses.at(-1)];
  const diverged = reply.diverged || Math.abs(last) > HOPELESS * Math.max(Math.abs(first), 1);
  const verdict = diverged ? "It diverged: the steps were too long" : last > first ? "The loss is higher than at the start" : "";
  $("verdict").textContent = verdict && `${verdict}. Reset, and try a smaller learning rate.`;
  $("plots").replaceChildren(curve(losses, reply.trained), ...reply.plots.map(regions));
  return diverged;
}

function curve(losses, name) {
  const known = losses.filter(Number.isFinite), now = losses.at(-1), steps = losses.length - 1;
  const least = known.reduce((a, b) => Math.min(a, b), Infinity), most = known.reduce((a, b) => Math.max(a, b), -Infinity);
  const isLog = least > 0 && most > 100 * losses[0]; // else a runaway would flatten everything before it
  const scale = isLog ? Math.log : (y) => y, low = isLog ? least : Math.min(least, 0), high = Math.max(most, low + 1e-12);
  const width = Math.max(steps, 10), height = (y) => (scale(y) - scale(low)) / (scale(high) - scale(low));

  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "polyline"));
  svg.setAttribute("viewBox", `0 0 ${width} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", losses.flatMap((y, step) => (y === null ? [] : [step, 1 - height(y)])).join(" "));

  const axis = (className, ...labels) => element("div", { className }, ...labels.map((text) => element("span", {}, text)));
  return figure(
    "curve",
    `${name} = ${now === null ? "not a number" : written(now)} after ${steps} ${steps === 1 ? "step" : "steps"}`,
    axis("up", ...(known.length ? [written(high), isLog ? "log scale" : "", written(low)] : [])),
    element("div", { className: "area" }, svg, now === null ? "" : dot(steps / width, height(now), "")),
    axis("across", "0", "steps", String(width)),
  );
}

function regions({ title, plane, points }) {
  const canvas = element("canvas", { width: plane.length, height: plane.length }), pen = canvas.getContext("2d");
  const [zero, one] = ["--negative", "--positive"].map((name) => getComputedStyle(document.body).getPropertyValue(name));
  plane.forEach((row, y) => row.forEach((p, x) => {
    Object.assign(pen, { fillStyle: p > 0.5 ? one : zero, globalAlpha: 0.08 + Math.min(Math.abs(p - 0.5), 0.5) });
    pen.fillRect(x, y, 1, 1);
  }));
  const marks = points.map(([x, y, label]) => dot(x, y, label > 0.5 ? "one" : "zero"));
  return figure("regions", title, element("div", { className: "area" }, canvas, ...marks));
}
