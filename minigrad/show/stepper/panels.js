// The parts of the page that are text: terms, heat maps, derivations. A user's names enter only as text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child || child === ""));
  return made;
}

/** Prose comes cut at its names, so every second part is one. */
function proseOf(parts) {
  return parts.map((part, i) => (i % 2 ? element("b", "", part) : part));
}

function heatMap(grid, symbol) {
  const window = story.windows[grid.window], cells = cellsOf(grid);
  const { rows, columns, telling: [rowsTell, columnsTell] } = window;
  const heading = (label, scope) => Object.assign(element("th", "", label), { scope, title: label });
  const table = element("table");
  if (columnsTell) table.insertRow().append(...(rowsTell ? ["", ...columns] : columns).map((c) => heading(c, "col")));
  rows.forEach((label, r) => {
    const row = table.insertRow();
    if (rowsTell) row.append(heading(label, "row"));
    columns.forEach((_, c) => {
      const i = r * columns.length + c, [words, colour] = cells[i], cell = row.insertCell();
      cell.style.background = colour;
      cell.dataset.cell = i;
      cell.tip = `${symbol} at ${placeIn(window, i)}  =  ${words}`;
      if (window.numbers) cell.append(words);
    });
  });
  return element("div", "map", table, `${window.extent}, ${grid.summary}`);
}

function termOf([sign, role, [symbol, ...lines], index]) {
  const grid = story.grids[index];
  const value = grid && (grid.window === undefined ? element("div", "number", grid.summary) : heatMap(grid, symbol));
  const written = [element("div", "symbol", symbol), ...lines.map((line) => element("div", "", line))];
  const card = element("div", "card", element("div", "role", role), ...written, value);
  return element("div", "term", sign && element("div", "sign", sign), card);
}

/** Lines of a derivation, lined up at their signs. Lines of prose run together. */
function blockOf(lines) {
  const block = element("div", "block");
  for (const [left, sign, right, note] of lines) {
    if (sign) {
      const formula = element("div", "", right, note && element("span", "note", note));
      block.append(element("div", "left", left), element("div", "", sign), formula);
    } else if (block.lastChild?.className === "prose") {
      block.lastChild.append(` ${right}`);
    } else {
      block.append(element("div", "prose", right));
    }
  }
  return block;
}

/** All that is told of one box. Choosing a cell of its heat maps shows that cell's numbers and arithmetic. */
function detailsOf({ title, words, terms, derivation, cells }) {
  const maps = element("div", "terms", ...terms.map(termOf));
  const inspected = element("div", "inspected", element("p", "role", "Click a cell to inspect it."));
  maps.addEventListener("click", ({ target }) => {
    const i = target.dataset.cell;
    if (!i) return;
    for (const cell of maps.querySelectorAll("td")) cell.classList.toggle("chosen", cell.dataset.cell === i);
    const numbers = [...maps.querySelectorAll("td.chosen")].map((cell) => element("p", "", cell.tip));
    inspected.replaceChildren(...numbers, cells[i] ? blockOf(cells[i]) : "");
  });
  const parts = [element("h2", "", title), element("p", "role", words), maps];
  if (maps.querySelector("td")) parts.push(inspected);
  if (derivation.length) parts.push(element("h3", "", "Where its gradient comes from"), ...derivation.map(blockOf));
  return parts;
}

function keyOf([fill, border, meaning]) {
  const mark = fill && element("i", border ? "kind" : "");
  if (mark) Object.assign(mark.style, { background: fill, borderColor: border });
  return element("span", "", mark, meaning);
}
