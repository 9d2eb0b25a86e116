// The parts of the page that are text: terms, heat maps, a box's panel. A user's names enter only as text nodes.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child || child === ""));
  return made;
}

/** An element whose text is a name or a formula. W_h gets its subscript, and a quoted word stays as it is. */
function math(tag, className, text, ...more) {
  const parts = text.split(/(‘.*?’|(?<=(?<![\p{L}\d_.])\p{L})_(?:[a-z]{1,2}|\d+)(?!\w))/u);
  const lowered = (part) => element("sub", "", element("span", "", "_"), part.slice(1));
  return element(tag, className, ...parts.map((part, i) => (i % 2 && part[0] === "_" ? lowered(part) : part)), ...more);
}

/** Prose comes cut at its names, so every second part is one. */
function proseOf(parts) {
  return parts.map((part, i) => (i % 2 ? math("b", "", part) : part));
}

/** A grid's cells, as [text, colour]. The last is a scalar, or an array's norm. */
function cellsOf(grid) {
  if (grid.cells) return [...grid.cells, [grid.summary]];
  const texts = grid.window === undefined ? [] : grid.texts.split(" ");
  return [...texts.map((text, i) => [text, `#${grid.fills.slice(6 * i, 6 * i + 6)}`]), [grid.summary, grid.fill]];
}

/** A cell's index, in words where its tensor has them. */
function placeIn({ rows, columns, upright }, i) {
  const labels = [rows[Math.floor(i / columns.length)], upright ? "" : columns[i % columns.length]];
  return `[${labels.filter(Boolean).join(", ")}]`;
}

/** A term with its numbers, which the data stores apart. A scalar has no window. */
function unpacked(data, [sign, role, [symbol, ...lines], index]) {
  const grid = data.grids[index];
  return { sign, role, symbol, lines, grid, window: data.windows[grid?.window] };
}

function heatMap({ symbol, grid, window }, hidden) {
  const { rows, columns, telling: [rowsTell, columnsTell] } = window, cells = cellsOf(grid);
  const heading = (label, scope) => Object.assign(element("th", "", label), { scope, title: label });
  const table = element("table");
  if (columnsTell) table.insertRow().append(...(rowsTell ? ["", ...columns] : columns).map((c) => heading(c, "col")));
  rows.forEach((label, r) => {
    const row = table.insertRow();
    if (rowsTell) row.append(heading(label, "row"));
    columns.forEach((_, c) => {
      const i = r * columns.length + c, [words, colour] = hidden ? ["?", ""] : cells[i], cell = row.insertCell();
      Object.assign(cell, { textContent: words, tip: `${symbol} at ${placeIn(window, i)}` });
      cell.style.background = colour;
      cell.dataset.cell = i;
    });
  });
  return element("div", "map", table, hidden ? window.extent : `${window.extent}, ${grid.summary.replace(" ", "\xa0")}`);
}

/** A hidden term keeps its formula, and loses its numbers. */
function termOf(term, hidden = false) {
  const { sign, role, symbol, lines, grid, window } = term;
  const value = window ? heatMap(term, hidden) : grid && element("div", "number", hidden ? "?" : grid.summary);
  const steps = hidden ? lines.filter((line) => /\p{L}/u.test(line)).slice(0, 1) : lines;
  const written = [math("div", "symbol", symbol), ...steps.map((line) => math("div", "", line))];
  const card = element("div", "card", element("div", "role", role), ...written, value);
  return element("div", "term", sign && element("div", "sign", sign), card);
}

/** A frame's terms. While its question is open, those that the student is to work out are hidden. */
function termsOf(data, frame, asking) {
  return frame.terms.map((packed) => {
    const term = unpacked(data, packed), isResult = packed === frame.terms.at(-1) || term.role === "contribution";
    return termOf(term, asking && (isResult || (term.role === "local derivative" && !term.window)));
  });
}

/** Lines of a derivation, lined up at their signs. Lines of prose run together. */
function blockOf(lines) {
  const block = element("div", "block");
  for (const [left, sign, right, note] of lines) {
    if (sign) {
      const formula = math("div", "", right, note && math("span", "note", note));
      block.append(math("div", "left", left), element("div", "", sign), formula);
    } else if (block.lastChild?.className === "prose") {
      block.lastChild.append(` ${right}`);
    } else {
      block.append(element("div", "prose", right));
    }
  }
  return block;
}

function linkTo([words, box]) {
  const link = math("button", "link", words);
  link.dataset.box = box;
  return link;
}

/** The rows of a chart for one use, as [label, box, rule, working]. A look-up has one for each time it reads the cell. */
function contributionsOf([label, box, rule, amount, cells, numbers, lookUp], window, cell) {
  if (cell === undefined) return [[label, box, rule, amount]];
  if (!lookUp) return [[label, box, rule, cells[cell] ?? "?"]];
  const flat = window.indices[cell].reduce((sum, i, axis) => sum * window.shape[axis] + i, 0), all = numbersIn(numbers);
  const rows = lookUp.cells.flatMap((source, k) => {
    if (source !== flat) return [];
    const position = indexOf(k, lookUp.shape).slice(0, lookUp.axes).join(", ");
    return [position ? [`${label}, position ${position}`, box, lookUp.ids ? `ids ${lookUp.ids}` : rule, all[k]] : [label, box, rule, all[k]]];
  });
  return rows.length ? rows : [[label, box, rule, "0"]];
}

/** A bar for each contribution to the whole gradient, or to one cell. Its label leads to its own panel. */
function chartOf(rows, areNorms) {
  const stages = rows.map((row) => row[3].split(" = ")), sizes = stages.map((texts) => valueOf(texts.at(-1)));
  const largest = Math.max(...sizes.map(Math.abs)) || 1;
  return element("div", "chart", ...rows.flatMap(([label, box, rule], i) => {
    const bar = element("i", areNorms ? "" : sizes[i] < 0 ? "negative" : "positive");
    bar.style.width = `${(100 * Math.abs(sizes[i])) / largest}%`;
    const amount = element("div", "amount", stages[i].pop());
    const working = math("div", "working", [rule, ...stages[i]].join(", here "));
    return [linkTo([label, box]), working, element("div", "bar", rows[1] && bar), amount];
  }));
}

/** The arithmetic behind a box's value and gradient: of one cell, or else of the whole. */
function arithmeticOf({ cells, uses, terms: [value, , gradient] }, cell) {
  const place = cell === undefined ? "" : placeIn(value.window, cell), isWhole = !place && value?.window;
  const entryOf = ({ grid }) => cellsOf(grid).at(cell ?? -1)[0];
  const line = ({ symbol }, rest) => element("p", "", math("b", "", symbol), place, rest);
  const rows = uses.flatMap((use) => contributionsOf(use, value.window, cell));
  const sum = rows[1] ? `the sum of ${rows.length} contributions` : "one contribution";
  const parts = isWhole ? [element("p", "role", "Click a cell for its arithmetic.")] : [];
  if (place) parts.push(line(value, ` = ${cells[cell] ?? entryOf(value)}`));
  if (rows.length) {
    const total = isWhole ? ` comes from ${rows[1] ? `${rows.length} uses` : "one use"}. By size (norm):` : ` = ${entryOf(gradient)}, ${sum}:`;
    return [...parts, line(gradient, total), chartOf(rows, isWhole)];
  }
  return place ? [...parts, gradient ? line(gradient, ` = ${entryOf(gradient)}`) : "It needs no gradient."] : parts;
}

/** A box's heat maps. A cell that is clicked, or reached with the arrow keys, shows its arithmetic in `inspected`. */
function mapsOf(box, isUpdated, inspected) {
  const [value, after, gradient] = box.terms;
  const values = isUpdated && after?.grid !== value?.grid ? [{ ...value, role: "before the update" }, after] : [value];
  const maps = element("div", "terms", ...[...values, gradient].map((term) => term && termOf(term)));
  inspected.replaceChildren(...arithmeticOf(box));
  for (const td of maps.querySelectorAll("td")) td.tabIndex = td.dataset.cell === "0" ? 0 : -1;
  maps.addEventListener("focusin", ({ target: { dataset: { cell } } }) => {
    if (!cell) return;
    for (const td of maps.querySelectorAll("td")) td.classList.toggle("chosen", td.dataset.cell === cell);
    inspected.replaceChildren(...arithmeticOf(box, Number(cell)));
    inspected.scrollIntoView({ block: "nearest" });
  });
  maps.addEventListener("keydown", (event) => {
    const [right, down] = ARROWS[event.key] ?? [], table = event.target.closest("table");
    if (!table || right === undefined) return;
    event.preventDefault();
    const next = Number(event.target.dataset.cell) + right + down * value.window.columns.length;
    table.querySelectorAll("td")[next]?.focus();
  });
  return maps;
}

/** All that is told of one box. */
function panelOf(data, packed, isUpdated) {
  const box = { ...packed, terms: packed.terms.map((term) => unpacked(data, term)) };
  const inspected = element("div", "inspected"), maps = element("div", "", mapsOf(box, isUpdated, inspected));
  const pager = pagerOf(data, box, (page) => maps.replaceChildren(mapsOf(page, isUpdated, inspected)));
  const origin = element("p", "role", box.words, ...box.sources.flatMap((source) => [" ", linkTo(source)]));
  const further = box.derivation.length ? [element("h4", "", "All the way from the loss")] : [];
  return [math("h3", "", box.title), origin, maps, pager, inspected, ...further, ...box.derivation.map(blockOf)];
}

function keyOf([fill, border, meaning]) {
  const mark = fill && element("i", border ? "kind" : "");
  if (mark) Object.assign(mark.style, { background: fill, borderColor: border });
  return element("span", "", mark, meaning);
}
