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

// The member of the next row, up (-1) or down (1), that is nearest to straight above or below.
function nearestInNextRow(members, from, direction) {
  const start = from.getBoundingClientRect();
  const ahead = members
    .map((member) => ({ member, area: member.getBoundingClientRect() }))
    .filter(({ area }) => (direction > 0 ? area.top >= start.bottom - 1 : area.bottom <= start.top + 1));
  const rowGap = ({ area }) => Math.round(Math.abs(area.top - start.top));
  const columnGap = ({ area }) => Math.abs(area.left - start.left);
  ahead.sort((a, b) => rowGap(a) - rowGap(b) || columnGap(a) - columnGap(b));
  return ahead[0]?.member;
}

// Makes a group of controls one stop for Tab, and lets the arrow keys move within it.
export function addArrowKeys(group, selector) {
  group.addEventListener("focusin", ({ target }) => {
    if (target.matches(selector)) setTabStop(group.querySelectorAll(selector), target);
  });
  group.addEventListener("keydown", (event) => {
    const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!(across || down) || event.altKey) return;
    event.preventDefault();
    const members = [...group.querySelectorAll(selector)];
    const next = across
      ? members[members.indexOf(event.target) + across]
      : nearestInNextRow(members, event.target, down);
    // The focus alone does not scroll to a member that is half hidden, or under a sticky header.
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest", inline: "nearest" });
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
