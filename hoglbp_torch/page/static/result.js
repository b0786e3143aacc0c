// One photo's result: its verdict, its table, and the pictures that explain it.

import { $, addArrowKeys, element, onClick, refill, say, tableRow } from "./dom.js";
import { highlight, showBoxes, showPhoto } from "./scene.js";

function enlarge(src, alt) {
  Object.assign($("enlarged-picture"), { src, alt });
  $("enlarged-caption").textContent = alt;
  $("enlarged").showModal();
}

function figure({ caption, url }, title) {
  const alt = caption || title;
  const button = element("button", { title: "Enlarge" }, element("img", { src: url, alt }));
  button.onclick = () => enlarge(url, alt);
  return element("figure", {}, button, element("figcaption", {}, caption));
}

// A picture without a caption is its group's only one. Other groups are small, after the first.
function showGroups(groups) {
  const children = groups.flatMap(({ title, pictures }, index) => {
    const grid = element("div", { className: "pictures" }, ...pictures.map((picture) => figure(picture, title)));
    if (!pictures[0].caption) grid.classList.add("single");
    else if (index > 0) grid.classList.add("small");
    return [element("h3", {}, title), grid];
  });
  refill($("groups"), children, "button");
}

function showTable({ table: [header, ...rows], boxes }) {
  const lines = rows.map((cells, index) => {
    const line = tableRow("td", cells);
    if (boxes) {
      line.dataset.key = index;
      line.classList.toggle("mistake", boxes[index].is_mistake);
      line.onpointerenter = line.onfocus = () => highlight(index);
      line.onpointerleave = line.onblur = () => highlight(null);
    }
    return line;
  });
  $("details").classList.toggle("of-boxes", Boolean(boxes));
  refill($("table"), lines.length ? [tableRow("th", header), ...lines] : [], "tr[data-key]");
}

export function hideResult() {
  $("drop").hidden = false;
  $("result").hidden = true;
  $("enlarged").close();
}

// An answer without pictures is for the photo that is already there.
export function showResult(answer) {
  const { judgement } = answer;
  $("drop").hidden = true;
  $("result").hidden = false;
  $("source").textContent = answer.name;
  $("headline").textContent = answer.headline;
  say("warning", answer.warning);
  const verdict = judgement?.is_right ? "Right" : "Wrong";
  say("verdict", judgement ? `${verdict}: ${judgement.summary}` : null);
  $("verdict").className = verdict.toLowerCase();
  $("scene").hidden = !answer.boxes;
  if (answer.photo) showPhoto(answer.photo);
  if (answer.boxes) showBoxes(answer);
  showTable(answer);
  if (answer.groups) {
    showGroups(answer.groups);
    $("enlarged").close(); // Back can change the photo behind it
    $("details").scrollTo(0, 0); // to the mistakes
  }
  $("command").textContent = answer.command ?? "";
  $("command-line").hidden = !answer.command;
  $("copy").textContent = "Copy";
}

onClick("copy", async () => {
  await navigator.clipboard.writeText($("command").textContent);
  $("copy").textContent = "Copied";
});
addArrowKeys($("table"), "tr[data-key]");
addArrowKeys($("groups"), "button");
$("enlarged").onclick = () => $("enlarged").close();
