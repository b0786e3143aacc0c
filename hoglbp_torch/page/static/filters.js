// Which test images the search and the filters keep, and in what order.
// After "Test all", an image has `cases`: its verdict, or what became of its objects.

import { place } from "./place.js";
import { run } from "./server.js";

// A path may be pasted from a terminal, a file manager or an address bar.
function asPlainPath(text) {
  let path = text.trim().replace(/^(["'])(.*)\1$/, "$2");
  if (path.startsWith("file://")) path = decodedUrl(path.slice("file://".length));
  path = path.replaceAll("\\ ", " ").replaceAll("\\", "/");
  return path.replace(/^([.~]+\/)+/, "").normalize().toLowerCase();
}

function decodedUrl(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // it is still being typed
  }
}

export function searched(images) {
  const wanted = asPlainPath(place.search);
  if (!wanted) return images;
  // A path may start in the data folder's own path, but a word from that would match every image.
  const above = wanted.includes("/") ? `${asPlainPath(run.root).slice(-wanted.length)}/` : "";
  return images.filter((image) => {
    const name = image.name.normalize().toLowerCase();
    return (above + name).includes(wanted) || wanted.endsWith(`/${name}`);
  });
}

export function classesOf(image) {
  return [...image.classes, ...(image.cases ?? []).flatMap(({ classes }) => classes)];
}

function chosenCases(image) {
  return (image.cases ?? []).filter(({ classes, titles }) => {
    if (place.class && !classes.includes(place.class)) return false;
    return !place.only || titles.includes(place.only);
  });
}

export function passesFilters(image) {
  if (place.only && image.cases) return chosenCases(image).length > 0;
  return !place.class || classesOf(image).includes(place.class);
}

// The mistakes that the filters ask about. Without filters, those are all of them.
export function chosenMistakes(image) {
  return chosenCases(image).filter((each) => each.is_mistake);
}

export function worstFirst(images) {
  const total = (image) => chosenMistakes(image).reduce((sum, { count }) => sum + count, 0);
  const totals = new Map(images.map((image) => [image, total(image)]));
  return images.toSorted((a, b) => totals.get(b) - totals.get(a));
}
