// The address holds a student's work, so a reload keeps it and a link shares it.

const TABS = ["derivation", "steps", "practise", "train", "mistake"];
export const BLANK = { values: {}, starts: {}, learns: {}, pins: {}, lr: 0.1, tab: "derivation", step: 0, view: null, chosen: null };

export function addressOf({ code, language, ...settings }) {
  const parts = [[language === "python" ? "code" : "formulas", code]];
  for (const [key, usual] of Object.entries(BLANK)) {
    const value = settings[key];
    if (JSON.stringify(value) !== JSON.stringify(usual)) parts.push([key, value instanceof Object ? JSON.stringify(value) : value]);
  }
  return `#${parts.map(([key, value]) => `${key}=${encodeURIComponent(String(value).toWellFormed())}`).join("&")}`;
}

/** The work in an address, or null. A link that was cut short gives what is left, and is `damaged`. */
export function workIn(address) {
  const parts = new URLSearchParams(address.slice(1).replaceAll("+", "%2B")); // in a program, + is no space
  if (!parts.has("code") && !parts.has("formulas")) return null;
  const work = { ...BLANK, language: parts.has("code") ? "python" : "formulas", chosen: parts.get("chosen") };
  work.code = (parts.get("code") ?? parts.get("formulas")).replace(/\r\n?/g, "\n");
  if (TABS.includes(parts.get("tab"))) work.tab = parts.get("tab");
  if (/^\d+$/.test(parts.get("step"))) work.step = Number(parts.get("step"));
  if (["graph", "layers"].includes(parts.get("view"))) work.view = parts.get("view");
  if (isRate(Number(parts.get("lr")))) work.lr = Number(parts.get("lr"));
  try {
    for (const key of ["values", "starts", "learns", "pins"]) work[key] = { ...JSON.parse(parts.get(key)) };
  } catch {
    work.damaged = true;
  }
  return work;
}

export const isRate = (lr) => lr > 0 && lr < Infinity;

/** What this tab remembers over a reload. A locked-down browser may refuse, and then the address must do. */
export function remembered(key, value) {
  try {
    if (value !== undefined) sessionStorage.setItem(`minigrad ${location.pathname} ${key}`, value);
    return sessionStorage.getItem(`minigrad ${location.pathname} ${key}`);
  } catch {
    return null;
  }
}
