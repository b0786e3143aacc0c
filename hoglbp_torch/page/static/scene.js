// The photo with its boxes, which can be zoomed, dragged and highlighted.

import { $, element, enable, onClick } from "./dom.js";
import { placeTags } from "./tags.js";

const MAX_ZOOM = 16;

let photo = null;
let zoom = 1;

// Keeps one point of the viewport still: by default, its middle.
function zoomTo(wanted, x = $("viewport").clientWidth / 2, y = $("viewport").clientHeight / 2) {
  const { scrollLeft, scrollTop } = $("viewport");
  const factor = Math.min(Math.max(wanted, 1), MAX_ZOOM) / zoom;
  zoom *= factor;
  $("canvas").style.width = `${100 * zoom}%`;
  $("viewport").scrollTo((scrollLeft + x) * factor - x, (scrollTop + y) * factor - y);
  enable("zoom-out", zoom > 1);
  enable("zoom-in", zoom < MAX_ZOOM);
}

export function showPhoto(newPhoto) {
  photo = newPhoto;
  $("photo").src = photo.url;
  $("viewport").style.setProperty("--shape", photo.width / photo.height);
  zoomTo(1);
}

// A box or a legend's entry has the colour of its state if it was judged, and else of its class.
function coloured(node, state, classColour) {
  if (state) node.classList.add(state);
  else node.style.setProperty("--mark", classColour);
  return node;
}

const percent = (part, whole) => `${(100 * part) / whole}%`;

function outline({ corners: [x1, y1, x2, y2], tag, centroid, state, colour, is_mistake }) {
  const box = element("div", { className: is_mistake ? "box mistake" : "box" }, element("span", {}, tag));
  box.style.left = percent(x1, photo.width);
  box.style.top = percent(y1, photo.height);
  box.style.width = percent(x2 - x1, photo.width);
  box.style.height = percent(y2 - y1, photo.height);
  if (centroid) {
    const cross = element("div", { className: "centroid" });
    cross.style.left = percent(centroid[0] - x1, x2 - x1);
    cross.style.top = percent(centroid[1] - y1, y2 - y1);
    box.append(cross);
  }
  return coloured(box, state, colour);
}

function legend(boxes, isJudged) {
  const entry = (name, count) => element("li", {}, `${name}: ${count}`);
  if (!isJudged) {
    const classes = [...Map.groupBy(boxes, (box) => box.name)];
    return classes.map(([name, own]) => coloured(entry(name, own.length), null, own[0].colour));
  }
  const states = new Set(["right", "false", "missed", ...boxes.map((box) => box.state)]);
  return [...states].map((state) => {
    const count = boxes.filter((box) => box.state === state).length;
    return coloured(entry(state === "ignored" ? "not judged" : state, count), state);
  });
}

function arrangeTags() {
  placeTags([...$("boxes").children], $("canvas"), zoom);
}

// The boxes are in the order of the table's rows.
export function showBoxes({ boxes, judgement }) {
  $("boxes").replaceChildren(...boxes.map(outline));
  $("legend").replaceChildren(...legend(boxes, Boolean(judgement)));
  arrangeTags();
}

// Highlights one box and scrolls to it. An index of null highlights none.
export function highlight(index) {
  $("boxes").querySelector(".lit")?.classList.remove("lit");
  const box = $("boxes").children[index];
  if (!box) return;
  box.classList.add("lit");
  const { clientWidth, clientHeight } = $("viewport");
  $("viewport").scrollTo(
    box.offsetLeft + (box.offsetWidth - clientWidth) / 2,
    box.offsetTop + (box.offsetHeight - clientHeight) / 2,
  );
}

new ResizeObserver(arrangeTags).observe($("canvas")); // with the zoom, or with the window
onClick("zoom-in", () => zoomTo(2 * zoom));
onClick("zoom-out", () => zoomTo(zoom / 2));

function zoomAtPointer(event, wanted) {
  const { left, top } = $("viewport").getBoundingClientRect();
  event.preventDefault();
  zoomTo(wanted, event.clientX - left, event.clientY - top);
}

$("viewport").ondblclick = (event) => zoomAtPointer(event, zoom < MAX_ZOOM ? 2 * zoom : 1);
$("viewport").onwheel = (event) => {
  if (event.ctrlKey) zoomAtPointer(event, event.deltaY < 0 ? zoom * 1.25 : zoom / 1.25);
};
$("viewport").onpointermove = (event) => {
  if (event.buttons && event.pointerType === "mouse") $("viewport").scrollBy(-event.movementX, -event.movementY);
};
