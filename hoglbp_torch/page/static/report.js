// What "Test all" found: its figures, and its tables, whose entries filter the gallery.

import { $, addArrowKeys, element, onClick, refill, tableRow } from "./dom.js";
import { moveTo } from "./place.js";

function cell(content) {
  if (typeof content === "string") return content;
  const { text, filters, is_mistake } = content;
  const button = element("button", { className: is_mistake ? "link mistake" : "link" }, text);
  button.dataset.key = JSON.stringify(filters);
  button.onclick = () => {
    moveTo({ search: "", class: "", only: "", page: 0, ...filters });
    $("gallery").firstChild?.scrollIntoView({ block: "nearest" });
  };
  return button;
}

// A table that shows only its first few rows, which are the worst, until its button is clicked.
function shortTable(tableId, buttonId, fewRows) {
  let table = { header: null, rows: [] };
  let showsAll = false;

  function draw() {
    const { header, rows } = table;
    const lines = (showsAll ? rows : rows.slice(0, fewRows)).map((row) => tableRow("td", row.map(cell)));
    refill($(tableId), header ? [tableRow("th", header), ...lines] : lines, "button");
    $(buttonId).hidden = rows.length <= fewRows;
    $(buttonId).textContent = showsAll ? `Show the worst ${fewRows}` : `Show all ${rows.length}`;
  }

  onClick(buttonId, () => {
    showsAll = !showsAll;
    draw();
  });
  addArrowKeys($(tableId), "button");
  return (header, rows) => {
    table = { header, rows };
    draw();
  };
}

const showClasses = shortTable("confusion-table", "all-classes", 5);
const showPairs = shortTable("pair-table", "all-pairs", 3);

export function showReport({ figures, classes: [header, ...rows], confusions }) {
  $("report").hidden = false;
  $("figures").replaceChildren(...figures.map((text) => element("li", {}, text)));
  $("classes").hidden = !rows.length;
  showClasses(header, rows);
  $("pairs").hidden = !confusions.length;
  showPairs(null, confusions);
}

export function hideReport() {
  $("report").hidden = true;
}
