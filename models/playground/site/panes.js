// What stands beside the picture or in its place: a derivation, the check of homework, or a word on waiting.

import katex from "katex";
import "katex/dist/katex.css";
import { $, element } from "./dom.js";

/** Typeset from the LaTeX of `mg.explain`, which opens with the final formula. */
export function showDerivation({ names, name, pages }) {
  const offered = [...$("chosen").options].map((option) => option.value);
  if (String(offered) !== String(names)) $("chosen").replaceChildren(...names.map((each) => new Option(each, each)));
  $("chosen").value = name;
  $("typeset").replaceChildren(...pages.map((latex) => {
    const page = element("div");
    katex.render(latex, page, { displayMode: true, fleqn: true, throwOnError: false, strict: false, trust: false });
    return page;
  }));
}

/** Show the check, and give the mark for the editor. There are several lines if it cannot tell which is wrong. */
export function showHomework({ report, passed, lines, rule }) {
  const verdict = passed ? "No mistake was found" : "The check has not passed";
  const message = lines.length > 1 ? `Look at lines ${lines.join(", ")}` : lines.length ? `The mistake is in line ${lines}` : verdict;
  $("homework").replaceChildren(element("h2", {}, message), element("pre", {}, report));
  $("homework").hidden = false;
  return { message, lines, rule };
}

export function showProgress(fraction) {
  $("progress").value = fraction;
  if (fraction < 1) return;
  $("progress").removeAttribute("value");
  $("status").textContent = "Starting Python …";
}

export function cannotStart(error) {
  if (location.protocol === "file:") wait("This page needs a web server. Start one with: minigrad playground");
  else wait(`Python could not be loaded (${error.message}). Reload the page to try again.`);
}

export function wait(message) {
  $("status").textContent = message;
  $("progress").hidden = true;
}
