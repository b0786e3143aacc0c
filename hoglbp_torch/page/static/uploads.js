// The user's own photos: choosing or dropping them, and a button for each.

import { $, addArrowKeys, element, onClick, refill, say } from "./dom.js";
import { moveTo, place } from "./place.js";
import { request, run } from "./server.js";
import { whileBusy } from "./status.js";

// The list survives a reload of this tab, but the photos go with the server that had them.
let uploads = JSON.parse(sessionStorage.getItem("uploads") ?? "[]").filter((each) => each.run === run.id);
let latestChoice = 0; // uploads that end after a later choice do not take its place

export function isUpload(photo) {
  return photo.startsWith("upload:");
}

function showUploads() {
  const buttons = uploads.map(({ key, name }) => {
    const button = element("button", { className: "quiet", ariaCurrent: key === place.photo }, name);
    button.dataset.key = key;
    button.onclick = () => moveTo({ photo: key });
    return button;
  });
  refill($("uploads"), buttons, "button");
  $("uploads").hidden = !uploads.length;
}

// Call this whenever the user chooses a photo, of either kind.
export function markChosenUpload() {
  latestChoice += 1;
  showUploads();
}

async function send({ file, isFolder }) {
  if (isFolder) throw new Error(`${file.name} is a folder: drop its photos, or give the folder to hoglbp predict.`);
  if (file.size > run.max_megabytes * 1e6) {
    throw new Error(`${file.name} is too large: the limit is ${run.max_megabytes} MB.`);
  }
  const body = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. If it is a folder, drop its photos.`);
  });
  // Any server will do, so a file that is dropped after a restart is not lost.
  const response = await request("/upload", { name: file.name, run: null }, { method: "PUT", body });
  const upload = await response.json();
  uploads = [...uploads, upload].slice(-run.max_uploads);
  sessionStorage.setItem("uploads", JSON.stringify(uploads));
  showUploads();
  return upload.key;
}

// Shows the first photo that can be read, and names every file that is not taken.
async function sendAll(entries) {
  latestChoice += 1;
  const choice = latestChoice;
  const keys = [];
  const problems = new Set();
  for (const entry of entries.slice(0, run.max_uploads)) {
    try {
      keys.push(await send(entry));
    } catch (error) {
      problems.add(error.message);
    }
  }
  if (entries.length > run.max_uploads) {
    problems.add(`Only the first ${run.max_uploads} of ${entries.length} files were tried: hoglbp predict takes any number.`);
  }
  if (keys.length && choice === latestChoice) await moveTo({ photo: keys[0] });
  if (problems.size) throw new Error([...problems].join("\n"));
}

function drop({ items }) {
  const entries = [...items]
    .map((item) => ({ file: item.getAsFile(), isFolder: item.webkitGetAsEntry()?.isDirectory }))
    .filter(({ file }) => file);
  if (entries.length) whileBusy(() => sendAll(entries));
  else say("error", "That is not a file: save the picture, and drop it from its folder.");
}

for (const id of ["choose", "drop"]) onClick(id, () => $("file").click());
$("file").onchange = () => {
  const entries = [...$("file").files].map((file) => ({ file, isFolder: false }));
  $("file").value = ""; // so that the same file can be chosen again
  whileBusy(() => sendAll(entries));
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") drop(event.dataTransfer);
  });
}
addArrowKeys($("uploads"), "button");
