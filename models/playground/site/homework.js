// What Find my mistake has found.

import { $, element } from "./dom.js";

/** Show the check, and give the mark for the editor. */
export function showHomework({ report, passed, line, rule }) {
  const message = line ? `The mistake is in line ${line}` : passed ? "No mistake was found" : "The check has not passed";
  $("homework").replaceChildren(element("h2", {}, message), element("pre", {}, report));
  $("homework").hidden = false;
  return { message, line, rule };
}
