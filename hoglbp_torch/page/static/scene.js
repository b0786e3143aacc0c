// The photo with its boxes, which can be zoomed, dragged and highlighted.

import { $, element, enable, onClick } from "./dom.js";

const MAX_ZOOM = 16;
const MAX_TAGS = 6; // on a photo that is not zoomed; more would hide what they name

let photo = null;
let zoom = 1;

// Keeps one point of the viewport still: by default, its middle.
function zoomTo(wanted, x = $("viewport").clientWidth / 2, y = $("viewport").clientHeight / 2) {
  const { scrollLeft, scrollTop } = $("viewport");
  const factor = Math.min(Math.max(wanted, 1), MAX_ZOOM) / zoom;
  zoom *= factor;
  $("canvas").style.width = `${100 * zoom}%`;
  $("viewport").scrollTo((scrollLeft + x) * factor - x, (scrollTop + y) * factor - y);
  $("boxes").classList.toggle("crowded", $("boxes").children.length > MAX_TAGS * zoom ** 2);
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

function outline([x1, y1, x2, y2], tag) {
  const box = element("div", { className: "box" }, element("span", {}, tag));
  box.style.left = `${(100 * x1) / photo.width}%`;
  box.style.top = `${(100 * y1) / photo.height}%`;
  box.style.width = `${(100 * (x2 - x1)) / photo.width}%`;
  box.style.height = `${(100 * (y2 - y1)) / photo.height}%`;
  return box;
}

function legend(boxes, judgement) {
  const entry = (name, count) => element("li", {}, `${name}: ${count}`);
  if (!judgement) {
    const classes = [...Map.groupBy(boxes, (box) => box.name)];
    return classes.map(([name, own]) => coloured(entry(name, own.length), null, own[0].colour));
  }
  const count = (state) => judgement.states.filter((each) => each === state).length;
  const entries = [
    coloured(entry("right", count("right")), "right"),
    coloured(entry("false", count("false")), "false"),
    coloured(entry("missed", judgement.missed.length), "missed"),
  ];
  if (count("ignored")) entries.push(coloured(entry("not judged", count("ignored")), "ignored"));
  return entries;
}

// The found boxes come first and then the missed, as the table's rows do.
export function showBoxes({ boxes, judgement }) {
  const outlines = boxes.map(({ corners, name, score, colour }, index) =>
    coloured(outline(corners, `${name} ${score}`), judgement?.states[index], colour),
  );
  for (const [corners, name] of judgement?.missed ?? []) {
    outlines.push(coloured(outline(corners, `missed ${name}`), "missed"));
  }
  $("boxes").replaceChildren(...outlines);
  $("legend").replaceChildren(...legend(boxes, judgement));
  zoomTo(zoom);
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
