// The photo with its boxes, which can be zoomed, dragged and lit.

import { $, element, enable, onClick } from "./dom.js";

const MOST_ZOOM = 16;
const MOST_TAGS = 6; // for each unit of zoom; more would hide what they name
const MEANINGS = { right: "right", false: "false", missed: "missed", ignored: "not judged" };

let size = [1, 1];
let zoom = 1;

// Keeps one point of the viewport still: by default, its middle.
function zoomTo(wanted, x = $("viewport").clientWidth / 2, y = $("viewport").clientHeight / 2) {
  const { scrollLeft, scrollTop } = $("viewport");
  const factor = Math.min(Math.max(wanted, 1), MOST_ZOOM) / zoom;
  zoom *= factor;
  $("canvas").style.width = `${100 * zoom}%`;
  $("viewport").scrollTo((scrollLeft + x) * factor - x, (scrollTop + y) * factor - y);
  $("boxes").classList.toggle("crowded", $("boxes").children.length > MOST_TAGS * zoom ** 2);
  enable("zoom-out", zoom > 1);
  enable("zoom-in", zoom < MOST_ZOOM);
}

export function showPhoto(photo) {
  size = photo.size;
  $("photo").src = photo.address;
  $("viewport").style.setProperty("--shape", size[0] / size[1]);
  zoomTo(1);
}

function outline([x1, y1, x2, y2], tag, state, colour) {
  const made = element("div", { className: `box ${state ?? ""}` }, element("span", {}, tag));
  const share = (length, axis) => `${(100 * length) / size[axis]}%`;
  Object.assign(made.style, { left: share(x1, 0), top: share(y1, 1), width: share(x2 - x1, 0), height: share(y2 - y1, 1) });
  if (!state) made.style.setProperty("--mark", colour);
  return made;
}

function legend(boxes, judgement) {
  const entry = (text, state, colour) => {
    const made = element("li", { className: state }, text);
    if (colour) made.style.setProperty("--mark", colour);
    return made;
  };
  if (!judgement) {
    const groups = [...Map.groupBy(boxes, (box) => box.name)];
    return groups.map(([name, own]) => entry(`${name}: ${own.length}`, "", own[0].colour));
  }
  const states = [...judgement.states, ...judgement.missed.map(() => "missed")];
  return Object.entries(MEANINGS).flatMap(([state, meaning]) => {
    const count = states.filter((each) => each === state).length;
    return count || state !== "ignored" ? [entry(`${meaning}: ${count}`, state)] : [];
  });
}

// The found boxes come first and then the missed, as the table's rows do.
export function showBoxes({ boxes, judgement, table }) {
  const found = boxes.map(({ corners, name, colour }, index) =>
    outline(corners, `${name} ${table[index + 1][1]}`, judgement?.states[index], colour),
  );
  const missed = (judgement?.missed ?? []).map(([corners, name]) => outline(corners, `missed ${name}`, "missed"));
  $("boxes").replaceChildren(...found, ...missed);
  $("legend").replaceChildren(...legend(boxes, judgement));
  zoomTo(zoom);
}

export function light(index) {
  [...$("boxes").children].forEach((box, own) => box.classList.toggle("lit", own === index));
  const box = $("boxes").children[index];
  if (!box) return;
  const { clientWidth, clientHeight } = $("viewport");
  $("viewport").scrollTo(
    box.offsetLeft + (box.offsetWidth - clientWidth) / 2,
    box.offsetTop + (box.offsetHeight - clientHeight) / 2,
  );
}

onClick("zoom-in", () => zoomTo(2 * zoom));
onClick("zoom-out", () => zoomTo(zoom / 2));

function zoomAt(event, factor) {
  const { left, top } = $("viewport").getBoundingClientRect();
  event.preventDefault();
  zoomTo(zoom * factor, event.clientX - left, event.clientY - top);
}

$("viewport").ondblclick = (event) => zoomAt(event, zoom < MOST_ZOOM ? 2 : 0);
$("viewport").onwheel = (event) => event.ctrlKey && zoomAt(event, event.deltaY < 0 ? 1.25 : 0.8);
$("viewport").onpointermove = (event) => {
  if (event.buttons && event.pointerType === "mouse") $("viewport").scrollBy(-event.movementX, -event.movementY);
};
