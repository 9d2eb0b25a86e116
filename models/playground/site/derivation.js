// The derivation of one gradient, typeset from the LaTeX of `mg.explain`, which opens with the final formula.

import katex from "katex";
import "katex/dist/katex.css";
import { $, element } from "./dom.js";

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
