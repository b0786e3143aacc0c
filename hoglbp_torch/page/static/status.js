// Tells the user that the page is working, or what went wrong.

import { $, say } from "./dom.js";

let runningJobs = 0;

function countJobs(change) {
  runningJobs += change;
  document.body.classList.toggle("busy", runningJobs > 0);
  $("working").hidden = runningJobs === 0;
}

// Shows that a job is running, and shows its error if it fails.
export async function whileBusy(job) {
  countJobs(1);
  await job().catch((error) => say("error", error.message));
  countJobs(-1);
}
