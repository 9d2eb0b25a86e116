// The cells of a large array that its panel does not open with.

const PAGE = 8; // rows or columns
const numbersIn = (text) => text.replaceAll("-", "−").split(" ");
const valueOf = (text) => Number(text.replaceAll("−", "-")) || 0;
const sizeOf = (shape) => shape.reduce((a, b) => a * b, 1);
const indexOf = (flat, shape) => shape.map((length, axis) => Math.floor(flat / sizeOf(shape.slice(axis + 1))) % length);

/** A vector is one column, and a stack of matrices is one tall matrix. */
function sidesOf({ shape, upright }) {
  return upright ? [shape, []] : [shape.slice(0, -1), shape.slice(-1)];
}

/** The same box, seen from another row and column on. */
function pageOf(data, box, starts) {
  const first = box.terms[0].window, sides = sidesOf(first), width = sizeOf(sides[1]);
  const [down, across] = sides.map((shape, side) => Array.from({ length: Math.min(PAGE, sizeOf(shape)) }, (_, i) => starts[side] + i));
  const label = (index, from) => index.map((i, axis) => data.labels[box.labels[from + axis]]?.[i] ?? i).join(", ");
  const places = down.flatMap((row) => across.map((column) => row * width + column));
  const window = {
    ...first,
    extent: `part of ${first.shape.join("×")}`,
    rows: down.map((row) => label(indexOf(row, sides[0]), 0)),
    columns: across.map((column) => label(indexOf(column, sides[1]), sides[0].length)),
    telling: [true, !first.upright],
    indices: places.map((flat) => indexOf(flat, first.shape)),
  };
  const picked = (numbers) => ((all) => places.map((flat) => all[flat]))(numbersIn(numbers));
  const terms = box.terms.map((term, i) => ({ ...term, window, grid: { ...term.grid, cells: shaded(picked(box.whole[i])) } }));
  const only = box.uses.length === 1 && box.whole[2]; // one use contributes the whole gradient
  const uses = box.uses.map((use) => use.with(4, use[5] || only ? picked(use[5] || only) : []));
  return { ...box, terms, uses, cells: [] };
}

/** Each number with its colour, as palette.shade gives it. */
function shaded(texts) {
  const largest = Math.max(...texts.map((text) => Math.abs(valueOf(text)))) || 1;
  return texts.map((text) => {
    const x = valueOf(text), strength = 60 * (Math.abs(x) / largest) ** 0.7;
    return [text, `color-mix(in srgb, var(${x < 0 ? "--negative" : "--positive"}) ${strength}%, white)`];
  });
}

/** For each side that does not fit, a field and two buttons. */
function pagerOf(data, box, show) {
  const window = box.terms[0]?.window, starts = [0, 0];
  if (!window || window.indices.length === sizeOf(window.shape)) return "";
  if (!box.whole.length) return element("p", "role", "The page has no room for its other cells. mg.explain derives any one.");
  return element("div", "pager role", ...sidesOf(window).map((shape, side) => {
    const name = ["row", "column"][side], max = Math.max(sizeOf(shape) - PAGE, 0);
    const field = Object.assign(element("input"), { type: "number", min: 0, max, placeholder: `0–${sizeOf(shape) - 1}` });
    const go = (start) => {
      starts[side] = Math.min(Math.max(Math.round(start) || 0, 0), max);
      show(pageOf(data, box, starts));
      return starts[side];
    };
    const button = (sign, ariaLabel, by) =>
      Object.assign(element("button", "", sign), { ariaLabel, onclick: () => (field.value = go(starts[side] + by)) });
    field.oninput = () => go(field.valueAsNumber);
    const buttons = [button("‹", `Earlier ${name}s`, -PAGE), button("›", `Later ${name}s`, PAGE)];
    return window[`${name}s`].length < sizeOf(shape) && element("label", "", `From ${name}`, field, ...buttons);
  }));
}
