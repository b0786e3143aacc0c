// Which photo is open: opening one, going on and back, and fetching its proposals.

import { $ } from "../dom.js";
import { get, urlOf } from "./api.js";
import { showError, showNotice } from "./messages.js";
import { allSaved, startFrom } from "./saving.js";
import { addClasses, fromLabels, state, update } from "./state.js";

const visited = []; // the numbers of the photos that were opened, in order
let position = -1; // of the open photo among those

export async function open(number) {
  await allSaved();
  history.replaceState(null, "", `#${number}`);
  const picture = Object.assign(new Image(), { src: urlOf(`/pictures/${number}`) });
  const decoded = picture.decode().catch(() => get(`/pictures/${number}`)); // which throws the reason
  try {
    const [{ labels, ...photo }] = await Promise.all([get(`/photos/${number}`), decoded]);
    $("photo").replaceWith(Object.assign(picture, { id: "photo", alt: "The photo", draggable: false }));
    addClasses([...labels.shapes, ...labels.proposals].map((shape) => shape.label));
    update({ number, photo, ...fromLabels(labels), selected: null });
    startFrom(labels);
    showError(null);
    if (photo.why_locked) showNotice(`This photo can only be looked at, because ${photo.why_locked}.`);
  } catch (error) {
    update({ number, photo: null, shapes: [], offered: null, isDone: false, selected: null });
    showError(error);
  }
}

export async function goTo(number) {
  await open(number);
  position += 1;
  visited.splice(position, Infinity, number);
}

export async function goBack() {
  if (position < 1) return;
  position -= 1;
  await open(visited[position]);
}

// The server chooses among the photos that are left. Once all are done, they come in order.
export async function goOn() {
  if (position < visited.length - 1) {
    position += 1;
    return open(visited[position]);
  }
  await allSaved();
  const { number } = await get("/next", { after: state.number });
  if (number === null) showNotice("Every photo is done. Finish trains the model for use.");
  return goTo(number ?? ((state.number ?? -1) + 1) % state.status.photos);
}

// Proposals replace only other proposals, and are dropped if the user edits while they come.
export async function fetchProposals(isAfresh, isStillWanted) {
  const { number, shapes } = state;
  await allSaved();
  const { labels } = await get(`/photos/${number}`, { afresh: isAfresh || null });
  if (number !== state.number || shapes !== state.shapes || !isStillWanted()) return;
  addClasses(labels.proposals.map((shape) => shape.label));
  const checked = shapes.filter((shape) => !shape.isProposal);
  const proposed = fromLabels({ ...labels, shapes: [] }).shapes;
  const selected = checked.includes(shapes[state.selected]) ? checked.indexOf(shapes[state.selected]) : null;
  update({ shapes: [...checked, ...proposed], offered: labels.offered, selected });
}
