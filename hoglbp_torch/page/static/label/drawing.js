// Drawing, moving and resizing boxes, by mouse, pen, finger or key.
//
// A drag moves the selected box if it starts on that, and anywhere else draws a new one. A click
// selects. Two fingers, or another mouse button, move the view.

import { $ } from "../dom.js";
import { HANDLES, boxNode, placeBox } from "./boxes.js";
import { askForClass } from "./classes.js";
import { addBox, canEdit, moveSelected } from "./edits.js";
import { isSorting, state, update } from "./state.js";
import { inPhoto, panBy, photoPixels, reveal, zoomBy } from "./viewport.js";

// In the screen's pixels:
const CLICK_REACH = 4; // a pointer that moves less has clicked
const HANDLE_REACH = { mouse: 8, pen: 12, touch: 20 };
const KEY_STEP = 4;
const NEW_BOX_SIDE = 80;

const WHOLE_BOX = [0, 1, 2, 3]; // a drag moves some of x1, y1, x2, y2

const pointers = new Map(); // the last event of each pointer that is down
let drag = null;

export function isDragging() {
  return drag !== null;
}

function clamped(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// The box with some edges shifted. It stays in the photo, and a whole box keeps its size.
function shifted(box, edges, across, down) {
  const { width, height } = state.photo;
  if (edges === WHOLE_BOX) {
    across = clamped(across, -box[0], width - box[2]);
    down = clamped(down, -box[1], height - box[3]);
  }
  const [x1, y1, x2, y2] = box.map((value, edge) => {
    const [shift, limit] = edge % 2 ? [down, height] : [across, width];
    return Math.round(10 * clamped(edges.includes(edge) ? value + shift : value, 0, limit)) / 10;
  });
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

function hasArea([x1, y1, x2, y2]) {
  return x2 - x1 >= 1 && y2 - y1 >= 1;
}

function holds([x1, y1, x2, y2], [x, y]) {
  return x1 <= x && x <= x2 && y1 <= y && y <= y2;
}

// The edges of a box that a press at this point takes hold of, if any.
function edgesAt(box, [x, y], reach) {
  const [width, height] = [box[2] - box[0], box[3] - box[1]];
  if (holds(box, [x, y])) reach = Math.min(reach, width / 3, height / 3); // a small box can still be moved
  const distance = ([across, down]) => Math.hypot(box[0] + across * width - x, box[1] + down * height - y);
  const [nearest] = HANDLES.toSorted((one, other) => distance(one) - distance(other));
  if (distance(nearest) > reach) return holds(box, [x, y]) ? WHOLE_BOX : null;
  const [across, down] = nearest;
  return WHOLE_BOX.filter((edge) => [across === 0, down === 0, across === 1, down === 1][edge]);
}

// Selects the smallest box at a point. Another click there goes on to the next larger.
function selectAt(point) {
  const area = (index) => {
    const [x1, y1, x2, y2] = state.shapes[index].box;
    return (x2 - x1) * (y2 - y1);
  };
  const under = [...state.shapes.keys()].filter((index) => holds(state.shapes[index].box, point));
  under.sort((one, other) => area(one) - area(other));
  update({ selected: under[(under.indexOf(state.selected) + 1) % under.length] ?? null });
}

async function addWithClass(box) {
  const label = state.currentClass ?? (await askForClass("object"));
  if (!label) return;
  update({ currentClass: label });
  addBox(box, label);
}

function startDrag(event) {
  const point = inPhoto(event);
  const selected = state.shapes[state.selected];
  const reach = photoPixels(HANDLE_REACH[event.pointerType] ?? HANDLE_REACH.mouse);
  const edges = selected && edgesAt(selected.box, point, reach);
  drag = { start: point, from: edges ? selected.box : [...point, ...point], edges: edges ?? [2, 3] };
  if (edges) drag.node = $("boxes").children[state.selected];
  else drag.isNew = true;
}

function continueDrag(event) {
  const [x, y] = inPhoto(event);
  const [across, down] = [x - drag.start[0], y - drag.start[1]];
  if (!drag.box && Math.hypot(across, down) < photoPixels(CLICK_REACH)) return;
  drag.box = shifted(drag.from, drag.edges, across, down);
  drag.node ??= $("boxes").appendChild(boxNode({ label: state.currentClass ?? "", box: drag.box }));
  placeBox(drag.node, drag.box);
}

// Ends a drag, and puts the picture back as it was before.
export function cancelDrag() {
  if (drag?.box) update({ shapes: state.shapes });
  drag = null;
}

function endDrag() {
  const { box, start, isNew } = drag;
  cancelDrag();
  if (!box) selectAt(start);
  else if (hasArea(box) && isNew) addWithClass(box);
  else if (hasArea(box)) moveSelected(box);
}

function moveView(last, event) {
  const other = [...pointers.values()].find((each) => each.pointerId !== event.pointerId);
  panBy((event.clientX - last.clientX) / pointers.size, (event.clientY - last.clientY) / pointers.size);
  if (!other) return;
  const spread = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  const between = { clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 };
  zoomBy(spread(event) / spread(last), between);
}

$("viewport").onpointerdown = (event) => {
  event.preventDefault(); // or the box under the pointer would take the focus
  document.activeElement.blur();
  $("viewport").setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  cancelDrag();
  if (pointers.size === 1 && event.button === 0 && canEdit() && !isSorting()) startDrag(event);
};
$("viewport").onpointermove = (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  if (drag) continueDrag(event);
  else moveView(last, event);
};
$("viewport").onpointerup = (event) => {
  pointers.delete(event.pointerId);
  if (drag) endDrag();
};
$("viewport").onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  cancelDrag();
};
$("viewport").oncontextmenu = (event) => event.preventDefault();

export async function addInTheMiddle() {
  if (!canEdit() || isSorting()) return;
  const [x, y] = inPhoto();
  const half = photoPixels(NEW_BOX_SIDE / 2);
  await addWithClass(shifted([x - half, y - half, x + half, y + half], [], 0, 0));
}

// Moves the selected box by some steps or, to resize it, only its right and bottom edges.
export function nudge(across, down, isResizing) {
  const step = photoPixels(KEY_STEP);
  const edges = isResizing ? [2, 3] : WHOLE_BOX;
  const box = shifted(state.shapes[state.selected].box, edges, across * step, down * step);
  if (!hasArea(box)) return;
  moveSelected(box);
  reveal(box);
}
