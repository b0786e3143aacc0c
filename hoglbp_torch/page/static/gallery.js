// The test images: their tiles, the filters, and what "Test all" found.

import { $, arrowKeys, element, enable, onClick, refill, say, tableRow } from "./dom.js";
import { moveTo, place } from "./place.js";
import { address, request, run } from "./server.js";

const PAGE = 60;
const MOST_COLUMNS = 6; // of a whole confusion matrix; with more classes, confusions are listed

const classes = [...new Set(run.images.flatMap((image) => image.classes))];
classes.sort(new Intl.Collator("en", { numeric: true }).compare);

let outcome = null; // of "Test all"
let listeners = null;

function matching() {
  const wanted = place.search.toLowerCase();
  const indices = [...run.images.keys()].filter(
    (index) =>
      run.images[index].name.toLowerCase().includes(wanted) &&
      (!place.class || run.images[index].classes.includes(place.class)) &&
      (!place.verdict || outcome?.verdicts?.[index] === place.verdict),
  );
  return outcome ? indices.sort((a, b) => outcome.right[a] - outcome.right[b]) : indices;
}

function tile(index) {
  const { name } = run.images[index];
  const [className, mark] = { true: ["right", "✓ "], false: ["wrong", "✗ "] }[outcome?.right[index]] ?? ["", ""];
  const picture = element("img", { src: address(`/thumbnails/${index}`), alt: "", loading: "lazy" });
  picture.onerror = () => {
    picture.hidden = true;
    request(`/thumbnails/${index}`).catch(listeners.onError); // to learn why
  };
  const made = element(
    "button",
    { className, title: name, ariaCurrent: `${index}` === place.photo, onclick: () => listeners.onPick(`${index}`) },
    picture,
    element("span", {}, mark + name.split("/").pop()),
  );
  made.dataset.key = index;
  return made;
}

function showTiles() {
  const indices = matching();
  const pages = Math.max(Math.ceil(indices.length / PAGE), 1);
  const page = Math.min(Math.floor(place.page), pages - 1);
  const some = indices.slice(page * PAGE, (page + 1) * PAGE);
  refill($("gallery"), some.length ? some.map(tile) : [element("p", {}, "No image matches.")], "button");
  $("pages").hidden = pages === 1;
  $("shown").textContent = `${page * PAGE + 1} to ${page * PAGE + some.length} of ${indices.length}`;
  enable("previous", page > 0);
  enable("next", page < pages - 1);
  $("class").value = place.class;
  say("verdict-filter", place.verdict && `called ${place.verdict} ×`);
}

function turnTo(changes) {
  moveTo({ page: 0, ...changes });
  showTiles();
  $("gallery").scrollTop = 0;
}

export function markChosen() {
  for (const each of $("gallery").children) each.ariaCurrent = each.dataset.key === place.photo;
}

// Pictures that failed may load now that something else has.
export function retryPictures() {
  if ($("gallery").querySelector("img[hidden]")) showTiles();
}

function filterButton(text, filters, isMistake) {
  const className = isMistake ? "count mistake" : "count";
  const made = element("button", { className, onclick: () => turnTo({ search: "", verdict: "", ...filters }) }, text);
  made.dataset.key = JSON.stringify(filters);
  return made;
}

function confusionRows(verdicts) {
  const counts = new Map(classes.map((truth) => [truth, new Map()]));
  verdicts.forEach((verdict, index) => {
    const own = counts.get(run.images[index].classes[0]);
    own.set(verdict, (own.get(verdict) ?? 0) + 1);
  });
  const cell = (truth, verdict) => {
    const count = counts.get(truth).get(verdict);
    return count ? filterButton(`${count}`, { class: truth, verdict }, truth !== verdict) : "";
  };

  const columns = [...new Set([...classes, ...verdicts])];
  if (columns.length <= MOST_COLUMNS) {
    const rows = classes.map((truth) => tableRow("td", [truth, ...columns.map((each) => cell(truth, each))]));
    return [tableRow("th", ["True \\ called", ...columns]), ...rows];
  }
  const mistakes = classes
    .flatMap((truth) => [...counts.get(truth)].map(([verdict, count]) => ({ truth, verdict, count })))
    .filter(({ truth, verdict }) => truth !== verdict)
    .sort((a, b) => b.count - a.count);
  const rows = mistakes.map(({ truth, verdict }) => tableRow("td", [truth, verdict, cell(truth, verdict)]));
  return rows.length ? [tableRow("th", ["True", "Called", "Images"]), ...rows] : [];
}

function countRows(counts) {
  const rows = Object.entries(counts).map(([name, each]) => {
    const figures = [each.true, each.right, each.true - each.right, each.found - each.right];
    return tableRow("td", [filterButton(name, { class: name }), ...figures.map(String)]);
  });
  return [tableRow("th", ["Class", "True", "Right", "Missed", "False"]), ...rows];
}

export function showOutcome(tested, isFresh) {
  outcome = tested;
  $("figures").replaceChildren(...outcome.figures.map((text) => element("li", {}, text)));
  const rows = outcome.verdicts ? confusionRows(outcome.verdicts) : outcome.counts ? countRows(outcome.counts) : [];
  refill($("confusion-table"), rows, "button");
  $("confusion-title").textContent = outcome.verdicts ? "Confusions" : "Counts";
  $("confusion").hidden = !rows.length;
  if (isFresh) turnTo({});
  else showTiles();
}

export function setUpGallery(given) {
  listeners = given;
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
  arrowKeys($("gallery"), "button");
  arrowKeys($("confusion-table"), "button");
  showTiles();
}
