// Gives the boxes' tags their places: inside the photo, and clear of each other.

const MAX_TAGS = 6; // on a photo that is not zoomed; more would hide what they name

const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

function overlaps(one, other) {
  return one.left < other.right && other.left < one.right && one.top < other.bottom && other.top < one.bottom;
}

// Above the box, below it, or within it; from its left edge, or up to its right.
function possiblePlaces(box, { width, height }, photo) {
  const fitsAbove = box.top - height >= photo.top;
  const tops = fitsAbove ? [box.top - height, box.bottom, box.top] : [box.bottom, box.top];
  const places = [];
  for (const x of [box.left, box.right - width]) {
    for (const y of tops) {
      const left = clamp(x, photo.left, photo.right - width);
      const top = clamp(y, photo.top, photo.bottom - height);
      places.push(new DOMRect(left, top, width, height));
    }
  }
  return places;
}

// Earlier boxes choose first. In a crowd only mistakes are tagged, and a tag without room is tucked away.
export function placeTags(boxes, canvas, zoom) {
  const isCrowded = boxes.length > MAX_TAGS * zoom ** 2;
  // All is measured before anything moves, so that the browser lays the page out only once.
  const photo = canvas.getBoundingClientRect();
  const measured = boxes.map((box) => ({
    box,
    outline: box.getBoundingClientRect(),
    border: box.clientLeft,
    size: box.firstChild.getBoundingClientRect(),
  }));

  const taken = [];
  for (const { box, outline, border, size } of measured) {
    const places = possiblePlaces(outline, size, photo);
    const isWanted = !isCrowded || box.classList.contains("mistake");
    const free = isWanted ? places.find((place) => !taken.some((other) => overlaps(place, other))) : null;
    if (free) taken.push(free);
    const { left, top } = free ?? places[0];
    const tag = box.firstChild;
    tag.style.left = `${left - outline.left - border}px`;
    tag.style.top = `${top - outline.top - border}px`;
    tag.classList.toggle("tucked", !free);
  }
}
