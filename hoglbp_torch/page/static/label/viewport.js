// Zooming and panning, and the link between the screen's pixels and the photo's.

import { $ } from "../dom.js";
import { urlOf } from "./api.js";
import { state, watch } from "./state.js";

const MAX_SCALE = 32; // screen pixels for one of the photo's
const MARGIN = 16; // around a photo that is fitted, so that a drag may start outside it

let view = { scale: 1, left: 0, top: 0 }; // the photo's corner, in the viewport

function fittingScale() {
  const { clientWidth, clientHeight } = $("viewport");
  const { width, height } = state.photo;
  return Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
}

// A photo that fits is centred, and a larger one cannot be pushed out of sight.
function placed(start, length, room) {
  if (length <= room - 2 * MARGIN) return (room - length) / 2;
  return Math.min(Math.max(start, room - length - MARGIN), MARGIN);
}

function show(scale, left, top) {
  const width = scale * state.photo.width;
  const height = scale * state.photo.height;
  const { clientWidth, clientHeight } = $("viewport");
  view = { scale, left: placed(left, width, clientWidth), top: placed(top, height, clientHeight) };
  const size = { width: `${width}px`, height: `${height}px` };
  Object.assign($("canvas").style, size, { left: `${view.left}px`, top: `${view.top}px` });
  const isPreview = $("photo").complete && $("photo").naturalWidth < state.photo.width;
  const isBlurred = scale > fittingScale() && width * devicePixelRatio > $("photo").naturalWidth;
  if (isPreview && isBlurred) $("photo").src = urlOf(`/pictures/${state.number}`, { whole: true });
}

export function fit() {
  $("canvas").hidden = !state.photo;
  if (state.photo) show(fittingScale(), 0, 0);
}

function middle() {
  const { left, top, width, height } = $("viewport").getBoundingClientRect();
  return { clientX: left + width / 2, clientY: top + height / 2 };
}

// Where a point of the window lies in the photo. By default, the middle of the view.
export function inPhoto({ clientX, clientY } = middle()) {
  const { left, top } = $("viewport").getBoundingClientRect();
  return [(clientX - left - view.left) / view.scale, (clientY - top - view.top) / view.scale];
}

// So many of the screen's pixels, in the photo's.
export function photoPixels(length) {
  return length / view.scale;
}

// Keeps one point of the window still.
export function zoomBy(factor, point) {
  if (!state.photo) return;
  const [x, y] = inPhoto(point);
  const scale = Math.max(Math.min(view.scale * factor, MAX_SCALE), fittingScale());
  show(scale, view.left - x * (scale - view.scale), view.top - y * (scale - view.scale));
}

export function panBy(across, down) {
  if (state.photo) show(view.scale, view.left + across, view.top + down);
}

// Pans so that a box's centre is in view.
export function reveal([x1, y1, x2, y2]) {
  const x = view.left + (view.scale * (x1 + x2)) / 2;
  const y = view.top + (view.scale * (y1 + y2)) / 2;
  const { clientWidth, clientHeight } = $("viewport");
  if (x < 0 || y < 0 || x > clientWidth || y > clientHeight) panBy(clientWidth / 2 - x, clientHeight / 2 - y);
}

$("viewport").onwheel = (event) => {
  event.preventDefault();
  zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, event);
};
new ResizeObserver(fit).observe($("viewport"));
watch(["photo"], fit);
