// What Find my mistake has found.

import { $, element } from "./dom.js";

/** Show the check, and give the mark for the editor. */
export function showHomework({ report, verdicts, line, rule }) {
  const isRight = Object.values(verdicts).every((verdict) => verdict === "right");
  const message = line ? `The mistake is in line ${line}` : isRight ? "No mistake was found" : "Not all gradients are right";
  $("homework").replaceChildren(element("h2", {}, message), element("pre", {}, report));
  $("homework").hidden = false;
  return { message, line, rule };
}
