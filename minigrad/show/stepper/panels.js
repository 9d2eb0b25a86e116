// The parts of the page that are text: terms, heat maps, a box's panel. A user's names enter only as text nodes.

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
  const texts = grid.window === undefined ? [] : grid.texts.split(" ");
  return [...texts.map((text, i) => [text, `#${grid.fills.slice(6 * i, 6 * i + 6)}`]), [grid.summary, grid.fill]];
}

/** A cell's index, in words where its tensor has them. */
function placeIn({ rows, columns, upright }, i) {
  const labels = [rows[Math.floor(i / columns.length)], upright ? "" : columns[i % columns.length]];
  return `[${labels.filter(Boolean).join(", ")}]`;
}

function heatMap(grid, window, symbol, hidden) {
  const { rows, columns, telling: [rowsTell, columnsTell] } = window, cells = cellsOf(grid);
  const heading = (label, scope) => Object.assign(element("th", "", label), { scope, title: label });
  const table = element("table");
  if (columnsTell) table.insertRow().append(...(rowsTell ? ["", ...columns] : columns).map((c) => heading(c, "col")));
  rows.forEach((label, r) => {
    const row = table.insertRow();
    if (rowsTell) row.append(heading(label, "row"));
    columns.forEach((_, c) => {
      const i = r * columns.length + c, [words, colour] = hidden ? ["?", ""] : cells[i], cell = row.insertCell();
      cell.style.background = colour;
      cell.dataset.cell = i;
      cell.tip = `${symbol} at ${placeIn(window, i)}`;
      cell.append(words);
    });
  });
  return element("div", "map", table, element("span", "", window.extent + (hidden ? "" : ", ")), !hidden && element("span", "", grid.summary));
}

function termOf(data, [sign, role, [symbol, ...lines], index], hidden = false) {
  const grid = data.grids[index], window = data.windows[grid?.window];
  const value = window ? heatMap(grid, window, symbol, hidden) : grid && element("div", "number", hidden ? "?" : grid.summary);
  const steps = lines.filter((line) => !hidden || /\p{L}/u.test(line)).slice(0, hidden ? 1 : undefined);
  const written = [math("div", "symbol", symbol), ...steps.map((line) => math("div", "", line))];
  const card = element("div", "card", element("div", "role", role), ...written, value);
  return element("div", "term", sign && element("div", "sign", sign), card);
}

/** A frame's terms. While its question is open, those that the student is to work out have no numbers. */
function termsOf(data, { terms }, asking) {
  const isSought = ([, role, , grid], i) => i === terms.length - 1 || role === "contribution"
    || (role === "local derivative" && data.grids[grid].window === undefined);
  return terms.map((term, i) => termOf(data, term, asking && isSought(term, i)));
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

/** A bar for each use: its contribution to the whole gradient, or to one cell. Its label leads to its own panel. */
function chartOf(uses, cell) {
  const rows = uses.map((use) => {
    const stages = cell === undefined ? [use.text] : use.cells[cell].split(" = "), text = stages.pop();
    const size = cell === undefined ? use.size : Number(text.replaceAll("−", "-")) || 0;
    return { ...use, text, size, working: [use.rule, ...stages].join(", here ") };
  });
  const largest = Math.max(...rows.map((row) => Math.abs(row.size))) || 1;
  return element("div", "chart", ...rows.flatMap(({ label, box, working, text, size }) => {
    const isNorm = cell === undefined && uses[0].cells.length;
    const bar = element("i", isNorm ? "" : size < 0 ? "negative" : "positive");
    bar.style.width = `${(100 * Math.abs(size)) / largest}%`;
    return [linkTo([label, box]), math("div", "working", working), element("div", "bar", rows[1] && bar), element("div", "amount", text)];
  }));
}

/** All that is told of one box. A cell that is clicked, or reached with the arrow keys, shows its arithmetic. */
function panelOf(data, { title, words, sources, terms: [value, after, gradient], cells, uses, derivation }, updated) {
  const values = updated && after?.[3] !== value?.[3] ? [["", "before the update", ...value.slice(2)], after] : [value];
  const maps = element("div", "terms", ...[...values, gradient].filter(Boolean).map((term) => termOf(data, term)));
  const window = data.windows[data.grids[value?.[3]]?.window], inspected = element("div", "inspected");

  function inspect(cell) {
    const place = cell === undefined ? "" : placeIn(window, cell), whole = cell === undefined && window;
    const entryOf = (term) => cellsOf(data.grids[term[3]]).at(cell ?? -1)[0];
    const parts = whole ? [element("p", "role", "Click a cell for its arithmetic.")] : [];
    if (place) parts.push(element("p", "working", math("b", "", value[2][0]), place, ` = ${cells[cell] ?? entryOf(value)}`));
    if (uses.length) {
      const sum = uses.length > 1 ? `the sum of ${uses.length} contributions` : "one contribution";
      const total = whole ? ` is ${sum}, with ${uses[1] ? "these sizes (norms)" : "this size (norm)"}:` : ` = ${entryOf(gradient)}, ${sum}:`;
      parts.push(element("p", "", math("b", "", gradient[2][0]), place, total), chartOf(uses, cell));
    } else if (place) {
      parts.push(element("p", "", gradient ? `${gradient[2][0]}${place} = ${entryOf(gradient)}` : "No gradient is computed for it."));
    }
    inspected.replaceChildren(...parts);
  }

  for (const table of maps.querySelectorAll("table")) {
    const own = table.querySelectorAll("td");
    own.forEach((td, i) => (td.tabIndex = i ? -1 : 0));
    table.addEventListener("focusin", ({ target }) => {
      for (const td of maps.querySelectorAll("td")) td.classList.toggle("chosen", td.dataset.cell === target.dataset.cell);
      inspect(Number(target.dataset.cell));
      inspected.scrollIntoView({ block: "nearest" });
    });
    table.addEventListener("keydown", (event) => {
      const width = window.columns.length, move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width }[event.key];
      if (!move) return;
      event.preventDefault();
      own[Number(event.target.dataset.cell) + move]?.focus();
    });
  }
  inspect();
  const further = derivation.length ? [element("h4", "", "All the way from the loss"), ...derivation.map(blockOf)] : [];
  return [math("h3", "", title), element("p", "role", words, ...sources.flatMap((source) => [" ", linkTo(source)])), maps, inspected, ...further];
}

function keyOf([fill, border, meaning]) {
  const mark = fill && element("i", border ? "kind" : "");
  if (mark) Object.assign(mark.style, { background: fill, borderColor: border });
  return element("span", "", mark, meaning);
}
