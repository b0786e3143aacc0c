// Small tools for building the page. Text is only ever set as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function say(id, text) {
  Object.assign($(id), { textContent: text ?? "", hidden: !text });
}

export function tableRow(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

// A group of controls is one stop for Tab, and the arrow keys move within it.
export function arrowKeys(group, selector) {
  const members = () => [...group.querySelectorAll(selector)];
  group.addEventListener("focusin", ({ target }) => {
    if (target.matches(selector)) members().forEach((each) => (each.tabIndex = each === target ? 0 : -1));
  });
  group.addEventListener("keydown", (event) => {
    const all = members();
    const top = (each) => each.getBoundingClientRect().top;
    const perRow = all.filter((each) => top(each) === top(all[0])).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    all[all.indexOf(event.target) + step]?.focus();
  });
}

// Give such a group new members. Those with the same `data-key` keep the focus.
export function refill(group, children, selector) {
  const focused = group.contains(document.activeElement) ? document.activeElement : null;
  group.replaceChildren(...children);
  const all = [...group.querySelectorAll(selector)];
  const same = focused && all.find((each) => each.dataset.key === focused.dataset.key);
  const stop = same || all.find((each) => each.ariaCurrent === "true") || all[0];
  all.forEach((each) => (each.tabIndex = each === stop ? 0 : -1));
  if (focused) stop?.focus({ preventScroll: true });
}

// Unlike `disabled`, this leaves a button its focus.
export function enable(id, isOn) {
  $(id).ariaDisabled = !isOn;
}

export function onClick(id, action) {
  $(id).onclick = () => $(id).ariaDisabled !== "true" && action();
}
