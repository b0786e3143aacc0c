// The list of all photos, from which any can be opened.

import { $, element } from "../dom.js";
import { act } from "./actions.js";
import { get } from "./api.js";
import { showError } from "./messages.js";
import { goTo } from "./photos.js";
import { watch } from "./state.js";

let latest = 0; // an answer that comes after a later one is dropped

function photoButton({ number, name, is_done }) {
  const button = element("button", { type: "button", title: name }, element("span", {}, name), is_done ? "✓" : "");
  button.onclick = () => act(() => goTo(number));
  return button;
}

async function showListing() {
  if (!$("browse").open) return;
  latest += 1;
  const asked = latest;
  const { photos, total } = await get("/photos", { search: $("search").value, state: $("listed-state").value });
  if (asked !== latest) return;
  $("photos").replaceChildren(...photos.map(photoButton));
  const more = total > photos.length ? `The first ${photos.length} of ${total.toLocaleString("en")}.` : "";
  $("more").textContent = total ? more : "No photo matches.";
}

const refresh = () => showListing().catch(showError);
$("browse").ontoggle = $("search").oninput = $("listed-state").onchange = refresh;
watch(["number"], refresh);
