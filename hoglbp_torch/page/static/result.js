// One photo's result: its verdict, its table, and the pictures that explain it.

import { $, arrowKeys, element, onClick, refill, say, tableRow } from "./dom.js";
import { light, showBoxes, showPhoto } from "./scene.js";

function enlarge(src, caption) {
  Object.assign($("enlarged-picture"), { src, alt: caption });
  $("enlarged-caption").textContent = caption;
  $("enlarged").showModal();
}

function showGroups(groups) {
  const figure = (title, [caption, src]) => {
    const alt = caption || title;
    const button = element("button", { title: "Enlarge", onclick: () => enlarge(src, alt) }, element("img", { src, alt }));
    return element("figure", {}, button, element("figcaption", {}, caption));
  };
  const pieces = groups.flatMap(({ title, pictures }, place) => {
    const className = `pictures ${pictures[0][0] ? (place ? "small" : "") : "single"}`;
    return [element("h3", {}, title), element("div", { className }, ...pictures.map((each) => figure(title, each)))];
  });
  refill($("groups"), pieces, "button");
}

function showTable({ table, boxes, judgement }) {
  let [header, ...rows] = table;
  if (boxes && judgement) {
    header = [...(header ?? ["Box"]), "Judged"];
    rows = rows.map((row, index) => [...row, judgement.states[index]]);
    for (const [corners, name] of judgement.missed) {
      const cells = { Box: `[${corners.map(Math.round).join(", ")}]`, Class: name, Judged: "missed" };
      rows.push(header.map((title) => cells[title] ?? ""));
    }
  }
  const lines = rows.map((cells, index) => {
    const line = tableRow("td", cells);
    if (boxes) {
      line.dataset.key = index;
      line.onpointerenter = line.onfocus = () => light(index);
      line.onpointerleave = line.onblur = () => light(null);
    }
    return line;
  });
  refill($("table"), lines.length ? [tableRow("th", header), ...lines] : [], "tr[data-key]");
}

// An answer without pictures is for the photo that is already there.
export function showResult(answer) {
  const { judgement } = answer;
  $("drop").hidden = true;
  $("result").hidden = false;
  $("source").textContent = answer.name;
  $("headline").textContent = answer.headline;
  say("verdict", judgement && `${judgement.is_right ? "Right" : "Wrong"}: ${judgement.summary}`);
  $("verdict").className = judgement?.is_right ? "right" : "wrong";
  $("scene").hidden = !answer.boxes;
  if (answer.photo) showPhoto(answer.photo);
  if (answer.boxes) showBoxes(answer);
  if (answer.groups) showGroups(answer.groups);
  showTable(answer);
  $("command").textContent = answer.command ?? "";
  $("command-line").hidden = !answer.command;
  $("copy").textContent = "Copy";
}

onClick("copy", async () => {
  await navigator.clipboard.writeText($("command").textContent);
  $("copy").textContent = "Copied";
});
arrowKeys($("table"), "tr[data-key]");
arrowKeys($("groups"), "button");
$("enlarged").onclick = () => $("enlarged").close();
