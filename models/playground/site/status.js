// What stands in the picture's place while there is none.

import { $ } from "./dom.js";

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
