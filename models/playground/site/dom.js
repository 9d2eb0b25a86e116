// A program's names and output enter the page through these alone: as text, or as an SVG with nothing active in it.

import DOMPurify from "dompurify";

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A program runs beside the code that draws its picture, so it could send any markup in the picture's place. */
export const harmless = (svg, RETURN_DOM_FRAGMENT = false) =>
  DOMPurify.sanitize(svg, { USE_PROFILES: { svg: true }, FORBID_TAGS: ["a", "style", "image"], RETURN_DOM_FRAGMENT });

export function saveSvg(svg, download) {
  const text = new XMLSerializer().serializeToString(harmless(svg, true).querySelector("svg"));
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "image/svg+xml" })), download }).click();
}

export async function copy(link, button) {
  try {
    await navigator.clipboard.writeText(link);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy link"), 2000);
  } catch {
    prompt("Copy this link:", link); // only a page on https may use the clipboard
  }
}

/** Four digits, or a whole number, as in the pictures. */
export const short = (x) => (Math.abs(x) > 1e3 ? Math.round(x) : Number(x.toPrecision(4)));
export const written = (x) => (Math.abs(x) >= 1e6 ? x.toExponential(2) : String(short(x))).replace("-", "−");
