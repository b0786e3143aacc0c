// Runs one of the user's actions at a time.

import { showError } from "./messages.js";

let isBusy = false;

// An action is dropped while another runs, or a double press would accept a photo unseen.
export async function act(action) {
  if (isBusy) return;
  isBusy = true;
  document.body.classList.add("busy");
  try {
    await action();
  } catch (error) {
    showError(error);
  }
  isBusy = false;
  document.body.classList.remove("busy");
}
