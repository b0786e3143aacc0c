// Joins the parts. Each control moves `place`, and the page then catches up with it.

import { $, enable, onClick, say } from "./dom.js";
import { markChosen, retryPictures, setUpGallery, showOutcome } from "./gallery.js";
import { moveTo, place } from "./place.js";
import { showResult } from "./result.js";
import { lines, oneAtATime, request, run } from "./server.js";

let drawn = null; // the photo whose pictures are on the page
let choices = 0; // an upload that ends after a later choice is dropped
let jobs = 0;
let isFreshTest = false;

function report(error) {
  say("error", error.message);
}

function succeeded() {
  say("error", null);
  retryPictures();
}

// Show that work is going on, and report it if it fails.
async function working(job) {
  const count = (change) => {
    jobs += change;
    document.body.classList.toggle("busy", jobs > 0);
    $("working").hidden = !jobs;
  };
  count(1);
  await job().catch(report);
  count(-1);
}

const refreshResult = oneAtATime(() =>
  working(async () => {
    const { photo, threshold } = place;
    if (!photo) return;
    const response = await request(`/results/${encodeURIComponent(photo)}`, { threshold, pictures: photo !== drawn });
    const answer = await response.json();
    if (photo !== place.photo) return;
    showResult(answer);
    if (photo !== drawn && $("stage").getBoundingClientRect().top < 0) $("stage").scrollIntoView();
    drawn = photo;
    succeeded();
  }),
);

const refreshTests = oneAtATime(async () => {
  if (!place.tested) return;
  enable("test-all", false);
  try {
    const response = await request("/test-all", { threshold: place.threshold }, { method: "PUT" });
    for await (const update of lines(response)) {
      if (update.error) throw new Error(update.error);
      if (update.done) Object.assign($("progress"), { hidden: false, max: run.images.length, value: update.done });
      if (!update.figures) continue;
      showOutcome(update, isFreshTest);
      if (isFreshTest) say("error", null);
      isFreshTest = false;
    }
  } catch (error) {
    report(error);
  }
  enable("test-all", true);
  $("progress").hidden = true;
});

function choose(photo) {
  choices += 1;
  moveTo({ photo });
  markChosen();
  return refreshResult();
}

function upload(file) {
  const choice = (choices += 1);
  return working(async () => {
    if (file.size > run.most_megabytes * 1e6) {
      throw new Error(`${file.name} is too large: the limit is ${run.most_megabytes} MB.`);
    }
    const body = await file.arrayBuffer().catch(() => {
      throw new Error(`${file.name} cannot be read. If it is a folder, drop one of its photos.`);
    });
    const { key } = await (await request("/upload", { name: file.name }, { method: "PUT", body })).json();
    if (choice === choices) await choose(key);
  });
}

function drop({ items, files }) {
  const entry = items[0]?.webkitGetAsEntry();
  if (entry?.isDirectory) {
    say("error", `${entry.name} is a folder: drop one photo, or give the folder to hoglbp predict.`);
  } else if (files.length) {
    upload(files[0]);
  } else {
    say("error", "That is not a file: save the picture, and drop it from its folder.");
  }
}

function showThreshold() {
  $("threshold").value = place.threshold;
  $("threshold-value").value = place.threshold.toFixed(2);
}

document.title = `${run.name} - hoglbp`;
$("kind").textContent = run.kind;
$("name").textContent = run.name;
if (run.images.length) $("hint").textContent = "or pick a test image. Nothing leaves this computer.";
say("notice", run.notices.join("\n"));
setUpGallery({ onPick: choose, onError: report });

$("slider").hidden = run.threshold === null;
if (run.threshold !== null) showThreshold();
$("threshold").oninput = () => {
  moveTo({ threshold: $("threshold").valueAsNumber });
  showThreshold();
  refreshResult();
  refreshTests();
};
onClick("test-all", () => {
  isFreshTest = true;
  moveTo({ tested: 1 });
  return refreshTests();
});
$("choose").onclick = $("drop").onclick = () => $("file").click();
$("file").onchange = () => $("file").files[0] && upload($("file").files[0]).finally(() => ($("file").value = ""));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") drop(event.dataTransfer);
  });
}

refreshResult();
refreshTests();
document.body.classList.add(run.kind, "ready");
