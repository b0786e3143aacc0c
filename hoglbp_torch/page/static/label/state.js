// What the page shows. Other modules change it through `update`, and each draws its part of it.

export const state = {
  status: null, // of the folder and the model, as the server last gave it
  classes: [], // in a fixed order, which gives their keys and colours
  currentClass: null,
  number: null, // of the open photo
  photo: null, // its name and size, or null if it cannot be read
  shapes: [], // each has a `label`, perhaps a `box`, and `isProposal` until the user checks it
  offered: null, // the proposals as they were first shown
  isDone: false,
  selected: null, // an index in `shapes`
};

const listeners = [];

// Calls `draw` whenever one of these fields is updated.
export function watch(fields, draw) {
  listeners.push({ fields, draw });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { fields, draw } of listeners) {
    if (fields.some((field) => field in changes)) draw();
  }
}

export function isSorting() {
  return state.status.job === "classes";
}

export function colourOf(name) {
  const { colours } = state.status;
  return colours[Math.max(state.classes.indexOf(name), 0) % colours.length];
}

export function addClasses(names) {
  const classes = [...new Set([...state.classes, ...names])];
  if (classes.length > state.classes.length) update({ classes, currentClass: state.currentClass ?? classes[0] });
}

// From the server's form of a photo's labels to the page's.
export function fromLabels({ shapes, proposals, offered, is_done }) {
  const proposed = proposals.map((shape) => ({ ...shape, isProposal: true }));
  return { shapes: [...shapes, ...proposed], offered, isDone: is_done };
}

export function asLabels({ shapes, offered, isDone }) {
  return {
    shapes: shapes.filter((shape) => !shape.isProposal),
    proposals: shapes.filter((shape) => shape.isProposal),
    offered,
    is_done: isDone,
  };
}
