// Where the user is. It is kept in the address, so that Back, a reload or a pasted link returns to it.

import { run } from "./server.js";

// A test image goes by its file's name, which means the same to the next server.
const DEFAULTS = { photo: "", threshold: run.threshold, search: "", class: "", only: "", page: 0, tested: 0 };

export const place = placeInAddress();

let listener = null;
let lastGesture = null;

function placeInAddress() {
  const found = { ...DEFAULTS };
  const saved = new URLSearchParams(location.hash.slice(1));
  if (saved.get("run") !== run.name) saved.delete("threshold"); // another model has its own
  for (const [key, text] of saved) {
    if (typeof DEFAULTS[key] === "string") found[key] = text;
    if (typeof DEFAULTS[key] === "number") found[key] = Math.max(Number(text) || 0, 0);
  }
  return found;
}

function address() {
  const changed = Object.entries(place).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams([["run", run.name], ...changed])}`;
}

// The listener gets the keys of `place` that the page must catch up with.
export function onMove(newListener) {
  listener = newListener;
}

// Successive moves of one `gesture`, such as typing or sliding, are one step for Back.
export function moveTo(changes, gesture = null) {
  const before = address();
  Object.assign(place, changes);
  if (gesture && gesture === lastGesture) history.replaceState(null, "", address());
  else if (address() !== before) history.pushState(null, "", address());
  lastGesture = gesture;
  return listener(Object.keys(changes));
}

// This comes with Back and Forward, and with an address that is pasted into this tab.
window.addEventListener("popstate", () => {
  const wanted = placeInAddress();
  const keys = Object.keys(wanted).filter((key) => wanted[key] !== place[key]);
  Object.assign(place, wanted);
  lastGesture = null;
  listener(keys);
});
