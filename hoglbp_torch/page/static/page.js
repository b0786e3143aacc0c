// The page's entry point. Each control changes `place`, and the page then catches up with it.

import { $, enable, onClick, say } from "./dom.js";
import { forgetOutcomes, imageNamed, markChosenTile, retryThumbnails, showImages, showTiles } from "./gallery.js";
import { moveTo, onMove, place } from "./place.js";
import { hideReport, showReport } from "./report.js";
import { hideResult, showResult } from "./result.js";
import { jsonLines, oneAtATime, request, run } from "./server.js";
import { whileBusy } from "./status.js";
import { isUpload, markChosenUpload } from "./uploads.js";

let shown = null; // the photo whose pictures are on the page, and the version of its file

async function fetchResult(photo, pictures) {
  const key = isUpload(photo) ? photo : imageNamed(photo)?.number;
  if (key === undefined) throw new Error(`${photo} is not among the test images.`);
  const response = await request(`/results/${encodeURIComponent(key)}`, { threshold: place.threshold, pictures });
  return response.json();
}

function clearResult() {
  shown = null;
  hideResult();
}

async function loadResult() {
  const { photo } = place;
  if (!photo) return clearResult();
  const isNew = photo !== shown?.photo;
  let answer;
  try {
    answer = await fetchResult(photo, isNew);
    if (!isNew && answer.version !== shown.version) answer = await fetchResult(photo, true);
  } catch (error) {
    clearResult(); // it is another photo's, or out of date
    throw error;
  }
  if (photo !== place.photo) return;
  showResult(answer);
  if (isNew && $("stage").getBoundingClientRect().top < 0) $("stage").scrollIntoView();
  shown = { photo, version: answer.version };
  say("error", null);
  retryThumbnails();
}

const refreshResult = oneAtATime(() => whileBusy(loadResult));

function clearTests() {
  hideReport();
  forgetOutcomes();
}

async function loadTests() {
  const response = await request("/test-all", { threshold: place.threshold }, { method: "PUT" });
  for await (const update of jsonLines(response)) {
    if (update.error) throw new Error(update.error);
    if (update.done) {
      Object.assign($("progress"), { hidden: false, max: update.total, value: update.done });
    } else if (place.tested) {
      showReport(update);
      showImages(update.images);
      say("notice", update.notices.join("\n"));
      say("error", null);
      refreshResult(); // its file, or its labels, may have changed too
    }
  }
}

const refreshTests = oneAtATime(async () => {
  if (!place.tested || !run.images.length) return;
  enable("test-all", false);
  await loadTests().catch((error) => {
    clearTests(); // old figures must not pass for new ones
    say("error", error.message);
  });
  enable("test-all", true);
  $("progress").hidden = true;
});

function showThreshold() {
  $("slider").hidden = run.threshold === null;
  if (run.threshold === null) return;
  $("threshold").value = place.threshold;
  $("threshold-value").value = place.threshold.toFixed(2);
}

// Brings up to date the parts of the page that depend on these keys of `place`.
async function catchUp(keys) {
  const hasMoved = (...names) => names.some((name) => keys.includes(name));
  if (hasMoved("search", "class", "only", "page")) {
    showTiles();
    $("gallery").scrollTop = 0;
  }
  if (hasMoved("photo")) {
    say("error", null);
    markChosenTile();
    markChosenUpload();
  }
  if (hasMoved("threshold")) showThreshold();
  if (hasMoved("tested") && !place.tested) clearTests();
  if (hasMoved("tested", "threshold")) refreshTests();
  if (hasMoved("photo", "threshold")) await refreshResult();
}

document.title = `${run.name} - hoglbp`;
$("kind").textContent = run.kind;
$("name").textContent = run.name;
if (run.images.length) $("hint").textContent = "or pick a test image. Nothing leaves this computer.";
say("notice", run.notices.join("\n"));
showImages(run.images);

$("threshold").oninput = () => moveTo({ threshold: $("threshold").valueAsNumber }, "sliding");
onClick("test-all", () => moveTo({ tested: 1, page: 0 }));
onMove(catchUp);
catchUp(["photo", "threshold"]);
document.body.classList.add("ready");
