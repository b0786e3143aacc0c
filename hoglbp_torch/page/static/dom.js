// Small tools for building the page. Text is only ever set as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Shows a text in an element, or hides the element if there is no text.
export function say(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

export function tableRow(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function setTabStop(members, stop) {
  for (const member of members) member.tabIndex = member === stop ? 0 : -1;
}

// Makes a group of controls one stop for Tab, and lets the arrow keys move within it.
export function addArrowKeys(group, selector) {
  group.addEventListener("focusin", ({ target }) => {
    if (target.matches(selector)) setTabStop(group.querySelectorAll(selector), target);
  });
  group.addEventListener("keydown", (event) => {
    const members = [...group.querySelectorAll(selector)];
    const top = (member) => member.getBoundingClientRect().top;
    const perRow = members.filter((member) => top(member) === top(members[0])).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    members[members.indexOf(event.target) + step]?.focus();
  });
}

// Gives such a group new members. The focus passes to the one with the same `data-key`.
export function refill(group, children, selector) {
  const focused = group.contains(document.activeElement) ? document.activeElement : null;
  group.replaceChildren(...children);
  const members = [...group.querySelectorAll(selector)];
  let stop = members.find((member) => member.ariaCurrent === "true") ?? members[0];
  if (focused) stop = members.find((member) => member.dataset.key === focused.dataset.key) ?? stop;
  setTabStop(members, stop);
  if (focused) stop?.focus({ preventScroll: true });
}

// Unlike `disabled`, this lets a button keep the focus.
export function enable(id, isEnabled) {
  $(id).ariaDisabled = !isEnabled;
}

export function onClick(id, action) {
  $(id).onclick = () => {
    if ($(id).ariaDisabled !== "true") action();
  };
}
