// The list of classes, and the dialog that names a new one.

import { $, element } from "../dom.js";
import { act } from "./actions.js";
import { chooseClass } from "./edits.js";
import { addClasses, colourOf, state, watch } from "./state.js";

export const CLASS_KEYS = [..."1234567890qwertyuiop"];

// Gives the class that the user names, which is added if it is new, or null if they cancel.
export async function askForClass(suggestion = "") {
  $("class-name").value = suggestion;
  $("naming").returnValue = "";
  $("naming").showModal();
  $("class-name").select();
  await new Promise((resolve) => $("naming").addEventListener("close", resolve, { once: true }));
  if (!$("naming").returnValue) return null;
  const name = $("class-name").value.trim();
  const known = state.classes.find((each) => each.toLowerCase() === name.toLowerCase());
  addClasses([known ?? name]);
  return known ?? name;
}

export async function newClass() {
  const name = await askForClass();
  if (name) await chooseClass(name);
}

function classButton(name, index) {
  const key = CLASS_KEYS[index] ? element("kbd", {}, CLASS_KEYS[index].toUpperCase()) : "";
  const button = element("button", { type: "button", title: name }, element("i", {}), element("span", {}, name), key);
  button.style.setProperty("--mark", colourOf(name));
  button.onclick = () => act(() => chooseClass(name));
  return button;
}

function markCurrent() {
  state.classes.forEach((name, index) => {
    $("classes").children[index].ariaCurrent = name === state.currentClass;
  });
}

watch(["classes"], () => $("classes").replaceChildren(...state.classes.map(classButton)));
watch(["classes", "currentClass"], markCurrent);
