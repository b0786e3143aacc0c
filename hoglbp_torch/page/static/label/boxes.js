// Draws the open photo's boxes or, when sorting, its class.

import { $, element } from "../dom.js";
import { colourOf, state, update, watch } from "./state.js";
import { reveal } from "./viewport.js";

// Each handle's place across and down its box. A handle at 0 or 1 drags that edge.
export const HANDLES = [[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0], [0, 0.5], [1, 0.5], [0.5, 1]];

export function placeBox(node, [x1, y1, x2, y2]) {
  const { width, height } = state.photo;
  node.style.left = `${(100 * x1) / width}%`;
  node.style.top = `${(100 * y1) / height}%`;
  node.style.width = `${(100 * (x2 - x1)) / width}%`;
  node.style.height = `${(100 * (y2 - y1)) / height}%`;
}

function nameOf(shape) {
  return shape.isProposal ? `${shape.label}?` : shape.label;
}

export function boxNode(shape) {
  const node = element("div", { className: "box" }, element("span", { className: "tag" }, nameOf(shape)));
  node.style.setProperty("--mark", colourOf(shape.label));
  node.classList.toggle("proposal", Boolean(shape.isProposal));
  node.classList.toggle("ignored", Boolean(shape.is_ignored));
  node.classList.toggle("at-top", shape.box[1] < 0.01 * state.photo.height);
  node.classList.toggle("at-right", shape.box[0] > 0.85 * state.photo.width);
  placeBox(node, shape.box);
  return node;
}

function handleNode([across, down]) {
  const node = element("div", { className: "handle" });
  Object.assign(node.style, { left: `${100 * across}%`, top: `${100 * down}%` });
  return node;
}

// The selected box has the focus, so Tab goes from box to box.
function showSelection() {
  $("boxes").querySelector(".selected")?.classList.remove("selected");
  for (const handle of $("boxes").querySelectorAll(".handle")) handle.remove();
  const node = $("boxes").children[state.selected];
  if (!node) return;
  node.classList.add("selected");
  if (!state.shapes[state.selected].is_outline) node.append(...HANDLES.map(handleNode));
  node.focus({ preventScroll: true });
}

function showBoxes() {
  const nodes = state.shapes.filter((shape) => shape.box).map((shape, index) => {
    const node = Object.assign(boxNode(shape), { tabIndex: 0, role: "button" });
    node.onfocus = () => {
      if (state.selected === index) return;
      update({ selected: index });
      reveal(shape.box);
    };
    return node;
  });
  $("boxes").replaceChildren(...nodes);
}

function showVerdict() {
  const shape = state.shapes.find((each) => !each.box);
  $("verdict").hidden = !shape;
  if (!shape) return;
  $("verdict").textContent = nameOf(shape);
  $("verdict").className = shape.isProposal ? "proposal" : "";
  $("verdict").style.setProperty("--mark", colourOf(shape.label));
}

watch(["shapes"], showBoxes);
watch(["shapes"], showVerdict);
watch(["shapes", "selected"], showSelection);
