// The labelling page's entry point. It opens the first photo, and then follows the server's status.

import { $, onClick } from "../dom.js";
import { act } from "./actions.js";
import { get, put } from "./api.js";
import { showFirstProposals } from "./controls.js";
import "./finishing.js";
import "./listing.js";
import { showError } from "./messages.js";
import { goOn, goTo } from "./photos.js";
import "./progress.js";
import { saveLeftovers } from "./saving.js";
import { addClasses, isSorting, state, update } from "./state.js";

const POLL_MILLISECONDS = 500;

async function refreshStatus() {
  const status = await get("/status", { photo: state.number });
  if (state.status && status.job !== state.status.job) location.reload();
  update({ status });
  addClasses(status.classes);
  document.body.classList.toggle("sorting", isSorting());
  $("change-job").hidden = !status.can_change_job;
  $("change-job").textContent = isSorting() ? "Draw boxes instead" : "Sort into classes instead";
}

async function poll() {
  try {
    await refreshStatus();
    if (state.status.has_model) await showFirstProposals();
  } catch (error) {
    if ($("error").hidden) showError(error);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

async function start() {
  await refreshStatus();
  await saveLeftovers();
  const number = Number.parseInt(location.hash.slice(1), 10);
  if (number >= 0 && number < state.status.photos) await goTo(number);
  else await goOn();
  poll();
}

onClick("change-job", () =>
  act(async () => {
    await put("/job", { job: isSorting() ? "boxes" : "classes" });
    location.reload();
  }),
);

await act(start);
document.body.classList.add("ready");
