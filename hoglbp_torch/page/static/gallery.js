// The test images: their tiles, the filters, and what "Test all" found.

import { $, addArrowKeys, element, enable, onClick, refill, say, tableRow } from "./dom.js";
import { moveTo, place } from "./place.js";
import { request, run, urlOf } from "./server.js";

const TILES_PER_PAGE = 60;
const MAX_COLUMNS = 6; // of a whole confusion matrix; with more classes, confusions are listed

const classes = [...new Set(run.images.flatMap((image) => image.classes))];
classes.sort(new Intl.Collator("en", { numeric: true }).compare);

let outcome = null; // of "Test all"
let listeners = null;

function passesFilters(index) {
  const image = run.images[index];
  if (place.class && !image.classes.includes(place.class)) return false;
  if (place.verdict && outcome?.verdicts?.[index] !== place.verdict) return false;
  return image.name.toLowerCase().includes(place.search.toLowerCase());
}

function tile(index) {
  const key = String(index);
  const { name } = run.images[index];
  const picture = element("img", { src: urlOf(`/thumbnails/${key}`), alt: "", loading: "lazy" });
  picture.onerror = () => {
    picture.hidden = true;
    request(`/thumbnails/${key}`).catch(listeners.onError); // to learn why
  };
  const caption = element("span", {}, name.split("/").pop());
  const button = element("button", { title: name, ariaCurrent: key === place.photo }, picture, caption);
  button.dataset.key = key;
  button.onclick = () => listeners.onPick(key);
  if (outcome) {
    button.className = outcome.right[index] ? "right" : "wrong";
    caption.prepend(outcome.right[index] ? "✓ " : "✗ ");
  }
  return button;
}

function showTiles() {
  const indices = [...run.images.keys()].filter(passesFilters);
  if (outcome) indices.sort((a, b) => outcome.right[a] - outcome.right[b]); // mistakes first
  const pages = Math.max(Math.ceil(indices.length / TILES_PER_PAGE), 1);
  const page = Math.min(Math.floor(place.page), pages - 1);
  const first = page * TILES_PER_PAGE;
  const tiles = indices.slice(first, first + TILES_PER_PAGE).map(tile);
  refill($("gallery"), tiles.length ? tiles : [element("p", {}, "No image matches.")], "button");
  $("pages").hidden = pages === 1;
  $("shown").textContent = `${first + 1} to ${first + tiles.length} of ${indices.length}`;
  enable("previous", page > 0);
  enable("next", page < pages - 1);
  $("class").value = place.class;
  say("verdict-filter", place.verdict ? `called ${place.verdict} ×` : null);
}

// Changes the filters or the page, and shows the tiles from the top.
function turnTo(changes) {
  moveTo({ page: 0, ...changes });
  showTiles();
  $("gallery").scrollTop = 0;
}

export function markChosen() {
  for (const button of $("gallery").children) button.ariaCurrent = button.dataset.key === place.photo;
}

// Thumbnails that failed may load, now that another request has worked.
export function retryThumbnails() {
  if ($("gallery").querySelector("img[hidden]")) showTiles();
}

function filterButton(text, filters, isMistake = false) {
  const button = element("button", { className: isMistake ? "count mistake" : "count" }, text);
  button.dataset.key = JSON.stringify(filters);
  button.onclick = () => turnTo({ search: "", verdict: "", ...filters });
  return button;
}

// A verdict need not be spelt as the class for which it is right, so the judgements mark the mistakes.
function confusionRows({ verdicts, labels, right }) {
  const cells = new Map(classes.map((truth) => [truth, new Map()]));
  verdicts.forEach((verdict, index) => {
    const [truth] = run.images[index].classes;
    const count = (cells.get(truth).get(verdict)?.count ?? 0) + 1;
    cells.get(truth).set(verdict, { truth, verdict, count, isMistake: !right[index] });
  });
  const button = (truth, verdict) => {
    const cell = cells.get(truth).get(verdict);
    return cell ? filterButton(String(cell.count), { class: truth, verdict }, cell.isMistake) : "";
  };

  const columns = [...new Set([...classes.filter((name) => labels.includes(name)), ...verdicts])];
  if (columns.length <= MAX_COLUMNS) {
    const rows = classes.map((truth) => tableRow("td", [truth, ...columns.map((verdict) => button(truth, verdict))]));
    return [tableRow("th", ["True \\ called", ...columns]), ...rows];
  }
  const mistakes = classes
    .flatMap((truth) => [...cells.get(truth).values()])
    .filter(({ isMistake }) => isMistake)
    .sort((a, b) => b.count - a.count);
  const rows = mistakes.map(({ truth, verdict }) => tableRow("td", [truth, verdict, button(truth, verdict)]));
  return rows.length ? [tableRow("th", ["True", "Called", "Images"]), ...rows] : [];
}

function countRows(counts) {
  const rows = Object.entries(counts).map(([name, { true: objects, right, found }]) => {
    const figures = [objects, right, objects - right, found - right];
    return tableRow("td", [filterButton(name, { class: name }), ...figures.map(String)]);
  });
  return [tableRow("th", ["Class", "True", "Right", "Missed", "False"]), ...rows];
}

export function showOutcome(newOutcome, fromTheTop) {
  outcome = newOutcome;
  $("figures").replaceChildren(...outcome.figures.map((text) => element("li", {}, text)));
  let rows = [];
  if (outcome.verdicts) rows = confusionRows(outcome);
  else if (outcome.counts) rows = countRows(outcome.counts);
  refill($("confusion-table"), rows, "button");
  $("confusion-title").textContent = outcome.verdicts ? "Confusions" : "Counts";
  $("confusion").hidden = !rows.length;
  if (fromTheTop) turnTo({});
  else showTiles();
}

export function setUpGallery({ onPick, onError }) {
  listeners = { onPick, onError };
  $("tests").hidden = !run.images.length;
  $("count").textContent = `${run.images.length.toLocaleString("en")} test images`;
  $("class").append(new Option("All classes", ""), ...classes.map((name) => new Option(name, name)));
  $("class").hidden = classes.length < 2;
  $("search").value = place.search;
  $("search").oninput = () => turnTo({ search: $("search").value });
  $("class").onchange = () => turnTo({ class: $("class").value, verdict: "" });
  onClick("verdict-filter", () => {
    turnTo({ verdict: "" });
    $("search").focus();
  });
  onClick("previous", () => turnTo({ page: place.page - 1 }));
  onClick("next", () => turnTo({ page: place.page + 1 }));
  addArrowKeys($("gallery"), "button");
  addArrowKeys($("confusion-table"), "button");
  showTiles();
}
