// Where the user is. It is kept in the URL, so that a reload or a bookmark comes back to it.

import { run } from "./server.js";

const DEFAULTS = { photo: "", threshold: run.threshold, search: "", class: "", verdict: "", page: 0, tested: 0 };

export const place = { ...DEFAULTS };

const saved = new URLSearchParams(location.hash.slice(1));
if (saved.get("run") === run.name) {
  for (const [key, text] of saved) {
    if (typeof DEFAULTS[key] === "string") place[key] = text;
    if (typeof DEFAULTS[key] === "number") place[key] = Math.max(Number(text) || 0, 0);
  }
}

export function moveTo(changes) {
  Object.assign(place, changes);
  const changed = Object.entries(place).filter(([key, value]) => value !== DEFAULTS[key]);
  history.replaceState(null, "", `#${new URLSearchParams([["run", run.name], ...changed])}`);
}
