// How labelling is going: the counts, the curve of corrections, and the disputed labels.

import { $, element } from "../dom.js";
import { act } from "./actions.js";
import { goTo } from "./photos.js";
import { isSorting, state, update, watch } from "./state.js";

const RECENT = 10; // photos
const ENOUGH = 0.1; // corrections for each object, at which more labels teach little

let shownDisputes = "";

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function activity({ activity, unlearnt, trouble }) {
  if (trouble) return trouble;
  if (activity === "waiting") {
    return isSorting() ? "It starts once two classes have a photo." : "It starts once a photo is done: box every object, and press Enter.";
  }
  if (activity === "learning") return unlearnt ? `Learning from ${counted(unlearnt, "new photo")}…` : "Practising…";
  return activity === "checking" ? "Checking your labels…" : "Up to date.";
}

// A grey bar is the work without a model, and the blue part is the work with it.
function showCurve(curve) {
  const tallest = Math.max(1, ...curve.flat());
  const bars = curve.map(([corrections, objects]) => {
    const height = Math.max(corrections, objects);
    const part = element("i", {});
    part.style.height = `${(100 * corrections) / (height || 1)}%`;
    const bar = element("div", { title: `${counted(corrections, "correction")} for ${counted(objects, "label")}` }, part);
    bar.style.height = `${(100 * height) / tallest}%`;
    return bar;
  });
  $("curve").replaceChildren(...bars);
}

function trend(curve) {
  const recent = curve.slice(-RECENT);
  if (!recent.length) return "";
  const [corrections, objects] = [0, 1].map((column) => recent.reduce((sum, point) => sum + point[column], 0));
  const photos = recent.length === 1 ? "photo" : `${recent.length} photos`;
  const sentence = `The last ${photos} needed ${counted(corrections, "correction")}, for ${counted(objects, "label")}.`;
  const isEnough = recent.length === RECENT && objects > 0 && corrections <= ENOUGH * objects;
  return isEnough ? `${sentence} If that is good enough, finish.` : sentence;
}

async function showDisputed({ number, label, box }) {
  await goTo(number);
  const index = state.shapes.findIndex((shape) => shape.box && String(shape.box) === String(box));
  if (index >= 0) update({ selected: index });
  else if (box.length) update({ shapes: [...state.shapes, { label, box, isProposal: true }], selected: state.shapes.length });
}

function showDisputes(disputes) {
  if (JSON.stringify(disputes) === shownDisputes) return; // or a button would lose the focus
  shownDisputes = JSON.stringify(disputes);
  $("disputed").hidden = !disputes.length;
  const buttons = disputes.map((dispute) => {
    const button = element("button", { type: "button", title: dispute.photo }, element("span", {}, dispute.reason));
    button.onclick = () => act(() => showDisputed(dispute));
    return button;
  });
  $("disputes").replaceChildren(...buttons);
}

watch(["status"], () => {
  const { status } = state;
  $("count").textContent = `${status.done.toLocaleString("en")} of ${counted(status.photos, "photo")} done`;
  $("folder").textContent = status.folder;
  $("activity").textContent = activity(status);
  $("trend").textContent = trend(status.curve);
  showCurve(status.curve);
  showDisputes(status.disputes);
});

watch(["photo", "shapes", "isDone"], () => {
  const isBegun = state.shapes.some((shape) => !shape.isProposal);
  let text = isBegun ? "Begun" : "To do";
  if (state.isDone) text = state.shapes.length ? "Done" : "Done: nothing here";
  $("photo-state").textContent = state.photo ? text : "";
  $("photo-name").textContent = state.photo?.name ?? "";
});
