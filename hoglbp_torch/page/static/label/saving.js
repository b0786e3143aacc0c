// Saves each change at once. Until the server has it, the browser keeps a copy and tries again.

import { $ } from "../dom.js";
import { put } from "./api.js";
import { showError, showNotice } from "./messages.js";
import { asLabels, fromLabels, isSorting, state, update } from "./state.js";

const RETRY_MILLISECONDS = 1000;
const MERGED = "This photo was changed elsewhere meanwhile. Both sets of changes are kept: check them.";
const SORTED_ELSEWHERE = "This photo was sorted elsewhere meanwhile. Its class is now";

let base = []; // the shapes that this tab last saw in the file
let lastSaved = null; // what to go back to if a change is refused
let waiting = null; // the newest edit that has not been sent
let sending = Promise.resolve(true);
let isSending = false;

function storageKey(name = "") {
  return `hoglbp label\n${state.status.folder}\n${name}`;
}

function snapshot() {
  const { shapes, offered, isDone } = state;
  return { shapes, offered, isDone };
}

// Call this when a photo has been opened.
export function startFrom(labels) {
  base = labels.shapes;
  lastSaved = snapshot();
  $("saving").textContent = "";
}

function keepCopy() {
  localStorage.setItem(storageKey(waiting.photo), JSON.stringify({ ...waiting, base }));
}

async function sendOnce(edit) {
  const { labels, is_merged } = await put("/labels", { ...edit, base });
  showError(null);
  // A newer edit knows nothing of what was merged, so the server must merge that again.
  if (!is_merged || !waiting) base = labels.shapes;
  if (is_merged && !waiting) update({ ...fromLabels(labels), selected: null });
  if (is_merged) showNotice(isSorting() ? `${SORTED_ELSEWHERE} ${labels.shapes[0]?.label}.` : MERGED);
  if (waiting) keepCopy();
  else noteSaved(labels.shapes);
  return !is_merged;
}

// A later edit starts from each box's entry as it now is in the file.
function noteSaved(savedShapes) {
  asLabels(state).shapes.forEach((shape, index) => Object.assign(shape, { source: savedShapes[index]?.source }));
  lastSaved = snapshot();
  $("saving").textContent = `Saved in ${state.status.format}`;
}

async function sendAll() {
  const name = waiting.photo;
  let isAsShown = true;
  isSending = true;
  while (waiting) {
    const edit = waiting;
    waiting = null;
    try {
      isAsShown = await sendOnce(edit);
    } catch (error) {
      $("saving").textContent = "Not saved";
      if (error.isRefusal) {
        showError(new Error(`That change was not saved. ${error.message}`));
        update({ ...lastSaved, selected: null });
        waiting = null;
        isAsShown = false;
      } else {
        showError(new Error(`Not saved yet. ${error.message} This browser keeps your change until then.`));
        waiting ??= edit;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
    }
  }
  isSending = false;
  localStorage.removeItem(storageKey(name));
  return isAsShown;
}

// Saves the open photo. Gives whether the file then holds just what the user saw.
// The change counts from the labels that were last saved, or else from an `earlier` version.
export function save(earlier = null) {
  if (earlier) base = asLabels(earlier).shapes;
  waiting = { photo: state.photo.name, labels: asLabels(state) };
  keepCopy();
  if (!isSending) {
    $("saving").textContent = "Saving…";
    sending = sendAll();
  }
  return sending;
}

export function allSaved() {
  return sending;
}

// Sends the changes that an earlier tab was left with, when its server stopped.
export async function saveLeftovers() {
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(storageKey()))) {
    const edit = JSON.parse(localStorage.getItem(key));
    try {
      await put("/labels", edit);
      showNotice(`A change to ${edit.photo} was waiting in this browser, and is now saved.`);
      localStorage.removeItem(key);
    } catch (error) {
      showNotice(`A change to ${edit.photo} still waits in this browser. ${error.message}`);
    }
  }
}
