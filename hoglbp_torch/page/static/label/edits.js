// Every change that a user can make to a photo's labels. Each is saved, and can be undone.

import { showNotice } from "./messages.js";
import { goOn, goTo } from "./photos.js";
import { allSaved, save } from "./saving.js";
import { isSorting, state, update } from "./state.js";

const undone = [];
const done = []; // each change: the labels that it went `from` and `to`

function version() {
  const { number, shapes, offered, isDone } = state;
  return { number, shapes, offered, isDone };
}

export function canEdit() {
  return state.photo !== null && !state.photo.why_locked;
}

function change(changes) {
  if (!canEdit()) return false;
  done.push({ from: version(), to: { ...version(), ...changes } });
  undone.length = 0;
  update(changes);
  return save();
}

// Makes the opposite of a list's last change. Whatever was changed elsewhere since then stays.
async function reverse(changes, opposites) {
  if (!changes.length) return;
  const { from, to } = changes.at(-1);
  await allSaved();
  if (from.number !== state.number) await goTo(from.number);
  if (!canEdit()) return;
  changes.pop();
  opposites.push({ from: to, to: from });
  update({ ...from, selected: null });
  await save(to);
}

export const undo = () => reverse(done, undone);
export const redo = () => reverse(undone, done);
export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;

// A proposal that the user changes has been checked.
function changeSelected(fields) {
  const shape = { ...state.shapes[state.selected], ...fields, isProposal: false };
  change({ shapes: state.shapes.with(state.selected, shape) });
}

export function addBox(box, label) {
  change({ shapes: [...state.shapes, { label, box }], selected: state.shapes.length });
}

export function moveSelected(box) {
  if (state.shapes[state.selected].is_outline) {
    showNotice("This box only encloses an outline. To change it, delete it and draw another.");
  } else {
    changeSelected({ box });
  }
}

export function deleteSelected() {
  if (state.selected !== null) change({ shapes: state.shapes.toSpliced(state.selected, 1), selected: null });
}

async function finishWith(shapes) {
  const checked = shapes.map((shape) => ({ ...shape, isProposal: false }));
  if (await change({ shapes: checked, isDone: true, selected: null })) await goOn();
}

// When sorting, a class labels the photo. Otherwise it names the selected box, and later ones.
export async function chooseClass(label) {
  update({ currentClass: label });
  if (isSorting()) await finishWith([{ label }]);
  else if (state.selected !== null) changeSelected({ label });
}

export async function accept() {
  const hasProposals = state.shapes.some((shape) => shape.isProposal);
  if (state.isDone && !hasProposals) await goOn();
  else if (state.shapes.length) await finishWith(state.shapes);
  else if (isSorting()) showNotice("Choose this photo's class.");
  else showNotice("Draw a box first. If the photo shows no object, press N.");
}

export async function markEmpty() {
  if (!isSorting()) await finishWith([]);
}

// Only the user can tell whether every object has its box, so leaving a photo never finishes it.
export async function leave() {
  if (!state.isDone && state.shapes.some((shape) => !shape.isProposal)) {
    showNotice(`${state.photo.name} is kept as half done. Enter says that a photo has all its boxes.`);
  }
  await goOn();
}
