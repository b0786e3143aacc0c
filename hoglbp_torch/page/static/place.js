// Where the user is. It lives in the address, so a reload or a bookmark comes back to it.

import { run } from "./server.js";

const START = { photo: "", threshold: run.threshold, search: "", class: "", verdict: "", page: 0, tested: 0 };

const saved = new URLSearchParams(location.hash.slice(1));
const isThisRun = saved.get("run") === run.name;

export const place = { ...START };
for (const [key, usual] of Object.entries(START)) {
  if (isThisRun && saved.has(key) && usual !== null) {
    place[key] = typeof usual === "number" ? Math.max(Number(saved.get(key)) || 0, 0) : saved.get(key);
  }
}

export function moveTo(changes) {
  Object.assign(place, changes);
  const changed = Object.entries(place).filter(([key, value]) => value !== START[key]);
  history.replaceState(null, "", `#${new URLSearchParams([["run", run.name], ...changed])}`);
}
