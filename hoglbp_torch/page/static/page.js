// The page's entry point. Each control changes `place`, and the page then catches up with it.

import { $, enable, onClick, say } from "./dom.js";
import { markChosen, retryThumbnails, setUpGallery, showOutcome } from "./gallery.js";
import { moveTo, place } from "./place.js";
import { showResult } from "./result.js";
import { jsonLines, oneAtATime, request, run } from "./server.js";

let shownPhoto = null; // the photo whose pictures are on the page
let latestChoice = 0; // an upload that ends after a later choice is dropped
let runningJobs = 0;
let wasTestAllClicked = false; // the test is also repeated whenever the threshold moves

function showError(error) {
  say("error", error.message);
}

function countJobs(change) {
  runningJobs += change;
  document.body.classList.toggle("busy", runningJobs > 0);
  $("working").hidden = runningJobs === 0;
}

// Shows that a job is running, and shows its error if it fails.
async function whileBusy(job) {
  countJobs(1);
  await job().catch(showError);
  countJobs(-1);
}

async function loadResult() {
  const { photo, threshold } = place;
  if (!photo) return;
  const isNew = photo !== shownPhoto;
  const response = await request(`/results/${encodeURIComponent(photo)}`, { threshold, pictures: isNew });
  const answer = await response.json();
  if (photo !== place.photo) return;
  showResult(answer);
  if (isNew && $("stage").getBoundingClientRect().top < 0) $("stage").scrollIntoView();
  shownPhoto = photo;
  say("error", null);
  retryThumbnails();
}

async function loadTests() {
  const response = await request("/test-all", { threshold: place.threshold }, { method: "PUT" });
  for await (const update of jsonLines(response)) {
    if (update.error) throw new Error(update.error);
    if (update.done) {
      Object.assign($("progress"), { hidden: false, max: run.images.length, value: update.done });
    } else {
      showOutcome(update, wasTestAllClicked);
      if (wasTestAllClicked) say("error", null);
      wasTestAllClicked = false;
    }
  }
}

const refreshResult = oneAtATime(() => whileBusy(loadResult));

const refreshTests = oneAtATime(async () => {
  if (!place.tested) return;
  enable("test-all", false);
  await loadTests().catch(showError);
  enable("test-all", true);
  $("progress").hidden = true;
});

function choose(photo) {
  latestChoice += 1;
  moveTo({ photo });
  markChosen();
  return refreshResult();
}

function upload(file) {
  latestChoice += 1;
  const choice = latestChoice;
  return whileBusy(async () => {
    if (file.size > run.max_megabytes * 1e6) {
      throw new Error(`${file.name} is too large: the limit is ${run.max_megabytes} MB.`);
    }
    const body = await file.arrayBuffer().catch(() => {
      throw new Error(`${file.name} cannot be read. If it is a folder, drop one of its photos.`);
    });
    const response = await request("/upload", { name: file.name }, { method: "PUT", body });
    const { key } = await response.json();
    if (choice === latestChoice) await choose(key);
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
setUpGallery({ onPick: choose, onError: showError });

$("slider").hidden = run.threshold === null;
if (run.threshold !== null) showThreshold();
$("threshold").oninput = () => {
  moveTo({ threshold: $("threshold").valueAsNumber });
  showThreshold();
  refreshResult();
  refreshTests();
};
onClick("test-all", () => {
  wasTestAllClicked = true;
  moveTo({ tested: 1 });
  refreshTests();
});
for (const id of ["choose", "drop"]) onClick(id, () => $("file").click());
$("file").onchange = async () => {
  const [file] = $("file").files;
  if (file) await upload(file);
  $("file").value = ""; // so that the same file can be chosen again
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") drop(event.dataTransfer);
  });
}

refreshResult();
refreshTests();
document.body.classList.add("ready");
