// The buttons and keys, and what each does.

import { $, element, enable, onClick } from "../dom.js";
import { act } from "./actions.js";
import { CLASS_KEYS, newClass } from "./classes.js";
import { addInTheMiddle, cancelDrag, isDragging, nudge } from "./drawing.js";
import * as edits from "./edits.js";
import { fetchProposals, goBack } from "./photos.js";
import { isSorting, state, update, watch } from "./state.js";
import { fit, zoomBy } from "./viewport.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LOOKING_MILLISECONDS = 600; // proposals that came later than this were not seen in time

let proposedAt = -Infinity;

// Fetches the first proposals for a photo that was opened before there was a model.
export async function showFirstProposals() {
  const isWaiting = state.photo && state.offered === null && !state.isDone;
  if (!isWaiting || isDragging() || $("naming").open) return;
  await fetchProposals(false, () => !isDragging());
  if (state.offered?.length) proposedAt = performance.now();
}

function acceptIfSeen() {
  if (performance.now() - proposedAt > LOOKING_MILLISECONDS) return edits.accept();
}

function proposeAgain() {
  if (edits.canEdit() && !isSorting()) return fetchProposals(true, () => !isDragging());
}

function deselect() {
  update({ selected: null });
  document.activeElement.blur();
}

// Each has the id of its button, if any, its keys, its line in the table of keys, and its action.
const CONTROLS = [
  ["accept", ["Enter", "Space"], "Accept what is shown, and go on", acceptIfSeen],
  ["nothing", ["N"], "Nothing here: the photo shows no object", edits.markEmpty],
  ["next", ["D", "ArrowRight"], "Next photo, leaving this one unfinished", edits.leave],
  ["previous", ["A", "ArrowLeft"], "Back", goBack],
  ["new-class", ["C"], "New class", newClass],
  [null, ["B"], "New box, in the middle of the view", addInTheMiddle],
  ["delete", ["Delete", "Backspace"], "Delete the selected box", edits.deleteSelected],
  [null, ["Escape"], "Select no box", deselect],
  ["undo", ["Ctrl+Z"], "Undo, also on earlier photos", edits.undo],
  ["redo", ["Ctrl+Shift+Z", "Ctrl+Y"], "Redo", edits.redo],
  ["propose", ["G"], "Get the newest model's proposals", proposeAgain],
  ["zoom-in", ["+", "="], "Zoom in; so do the wheel and a pinch", () => zoomBy(1.5)],
  ["zoom-out", ["-"], "Zoom out", () => zoomBy(1 / 1.5)],
  [null, ["F"], "Fit the photo", fit],
  [null, ["H"], "Hide or show the boxes' names", () => $("boxes").classList.toggle("untagged")],
  ["show-keys", ["?"], "This table", () => $("keys").showModal()],
];
const OTHER_KEYS = [
  ["1 to 0, Q to P", "Choose a class, for the selected box and the next ones"],
  ["Tab", "Select the next box"],
  ["Arrows", "Move the selected box; with Shift, resize it"],
  ["Right drag", "Move the view; so do two fingers"],
];

function nameOf(event) {
  const key = event.key === " " ? "Space" : event.key.replace(/^.$/, (letter) => letter.toUpperCase());
  if (!event.ctrlKey && !event.metaKey) return key;
  return `Ctrl+${event.shiftKey ? "Shift+" : ""}${key}`;
}

function actionFor(event) {
  const key = nameOf(event);
  if (key in ARROWS && state.selected !== null) return () => nudge(...ARROWS[key], event.shiftKey);
  const name = state.classes[CLASS_KEYS.indexOf(key.toLowerCase())];
  if (name !== undefined) return () => edits.chooseClass(name);
  return CONTROLS.find(([, keys]) => keys.includes(key))?.[3];
}

document.onkeydown = (event) => {
  const isPress = ["Enter", " "].includes(event.key) && event.target.matches("button, summary");
  if (isPress || event.altKey || event.target.matches("input, select") || document.querySelector("dialog[open]")) return;
  if (isDragging()) {
    if (event.key === "Escape") cancelDrag();
    return;
  }
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  const labelsAPhoto = action === acceptIfSeen || action === edits.markEmpty || isSorting();
  if (!(event.repeat && labelsAPhoto)) act(action); // a key that is held must not label a run of photos
};

// After a click, Enter is to accept the photo, and not to press that button again.
document.onclick = (event) => {
  if (event.detail) event.target.closest("button")?.blur();
};

for (const [id, keys, meaning, action] of CONTROLS.filter(([id]) => id)) {
  $(id).title = `${meaning} (${keys[0]})`;
  onClick(id, () => act(action));
}

const rows = [...CONTROLS.map(([, keys, meaning]) => [keys.join(", "), meaning]), ...OTHER_KEYS];
for (const [keys, meaning] of rows) {
  $("key-table").append(element("tr", {}, element("td", {}, element("kbd", {}, keys)), element("td", {}, meaning)));
}

watch(["shapes", "isDone", "selected", "status"], () => {
  const proposals = state.shapes.filter((shape) => shape.isProposal).length;
  $("accept").textContent = proposals ? `Accept ${isSorting() ? "" : proposals} ⏎` : "Done ⏎";
  enable("delete", state.selected !== null);
  enable("undo", edits.canUndo());
  enable("redo", edits.canRedo());
  enable("propose", state.status.has_model);
});
