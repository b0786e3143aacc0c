// The test images: their tiles, their pages, and the controls that filter them.

import { $, addArrowKeys, element, enable, onClick, refill, say } from "./dom.js";
import { chosenMistakes, classesOf, passesFilters, searched, worstFirst } from "./filters.js";
import { moveTo, place } from "./place.js";
import { request, run, urlOf } from "./server.js";

const TILES_PER_PAGE = 60;

let images = [];

export function imageNamed(name) {
  return images.find((image) => image.name === name);
}

function thumbnail({ number, version }) {
  const path = `/thumbnails/${number}`;
  const picture = element("img", { src: urlOf(path, { version }), alt: "", loading: "lazy" });
  picture.onerror = () => {
    picture.hidden = true;
    // An image does not say why it failed, so ask again.
    request(path).catch((error) => {
      if (picture.isConnected) say("error", error.message);
    });
  };
  return picture;
}

// With a filter on, a tile names the mistakes that brought it to the front.
function outcomeText(image) {
  const mistakes = place.class || place.only ? chosenMistakes(image) : [];
  const texts = mistakes.map(({ text, count }) => (count > 1 ? `${text} (${count})` : text));
  return `${image.is_right ? "✓" : "✗"} ${texts.join(", ") || image.summary}`;
}

function tile(image) {
  const folders = image.name.split("/");
  const file = folders.pop();
  const button = element(
    "button",
    { title: image.name, ariaCurrent: image.name === place.photo },
    element("span", { className: "picture" }, thumbnail(image), element("span", { className: "file" }, file)),
    element("span", { className: "folder" }, folders.join("/")),
    element("span", { className: "truth" }, image.truth),
  );
  button.dataset.key = image.name;
  button.onclick = () => moveTo({ photo: image.name });
  if (image.cases) {
    button.className = image.is_right ? "right" : "wrong";
    button.append(element("span", { className: "outcome" }, outcomeText(image)));
  }
  return button;
}

// Says why the search finds nothing, or that the filters hide some of what it finds.
function explainAbsence(found, kept) {
  const search = place.search.trim();
  const hidden = found.length - kept.length;
  let reason = null;
  if (search && !found.length) {
    reason = `No test image has “${search}” in its path. Training images are not listed, but you can drop any photo here.`;
  } else if (search && hidden) {
    reason = `The filter hides ${hidden === 1 ? "1 image that matches" : `${hidden} images that match`}.`;
  } else if (!kept.length) {
    reason = "No image passes the filter.";
  }
  say("absence-reason", reason);
  $("absence").hidden = !reason;
  $("clear-filters").hidden = !hidden;
}

function showFilters() {
  if ($("search").value !== place.search) $("search").value = place.search; // or the caret would move
  $("class").value = place.class;
  $("class").hidden = $("class").options.length <= 2 && !place.class; // one class is no choice
  say("only", place.only ? `${place.only} ×` : null);
}

export function showTiles() {
  const found = searched(images);
  const kept = worstFirst(found.filter(passesFilters));
  const pages = Math.max(Math.ceil(kept.length / TILES_PER_PAGE), 1);
  const page = Math.min(Math.floor(place.page), pages - 1);
  const first = page * TILES_PER_PAGE;
  const tiles = kept.slice(first, first + TILES_PER_PAGE).map(tile);
  refill($("gallery"), tiles, "button");
  explainAbsence(found, kept);
  showFilters();

  $("pages").hidden = pages === 1;
  $("shown").textContent = `${first + 1} to ${first + tiles.length} of ${kept.length}`;
  enable("previous", page > 0);
  enable("next", page < pages - 1);
  onClick("previous", () => moveTo({ page: page - 1 }));
  onClick("next", () => moveTo({ page: page + 1 }));
}

export function showImages(newImages) {
  images = newImages;
  const classes = [...new Set(images.flatMap(classesOf))];
  classes.sort(new Intl.Collator("en", { numeric: true }).compare);
  $("class").replaceChildren(new Option("All classes", ""), ...classes.map((name) => new Option(name, name)));
  $("count").textContent = `${images.length.toLocaleString("en")} test image${images.length === 1 ? "" : "s"}`;
  showTiles();
}

export function forgetOutcomes() {
  showImages(images.map((image) => ({ ...image, cases: null })));
}

export function markChosenTile() {
  for (const button of $("gallery").children) button.ariaCurrent = button.dataset.key === place.photo;
}

// Thumbnails that failed may load, now that another request has worked.
export function retryThumbnails() {
  if ($("gallery").querySelector("img[hidden]")) showTiles();
}

function clearFilters(filters) {
  moveTo({ ...filters, page: 0 });
  $("search").focus(); // the button has gone
}

$("tests").hidden = !run.images.length;
$("search").oninput = () => moveTo({ search: $("search").value, page: 0 }, "typing");
$("class").onchange = () => moveTo({ class: $("class").value, only: "", page: 0 });
onClick("only", () => clearFilters({ only: "" }));
onClick("clear-filters", () => clearFilters({ class: "", only: "" }));
addArrowKeys($("gallery"), "button");
