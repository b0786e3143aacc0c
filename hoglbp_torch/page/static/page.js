// Shows what the server sends. Text is only ever set as text, never as markup.

const PAGE = 60;
const $ = (id) => document.getElementById(id);

const run = await (await fetch("/run")).json();
let order = run.images.map((_, index) => index);
let right = []; // for each test image, once it is known
let first = 0; // the gallery's first place
let chosen = null; // a test image's index
let key = null; // of the result that the slider redraws
let latest = 0; // answers can arrive out of order, and only the last question's counts

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(id, text) {
  Object.assign($(id), { textContent: text ?? "", hidden: !text });
}

function report(error) {
  say("error", error instanceof TypeError ? "No answer. Is hoglbp view still running?" : error.message);
}

async function ask(address, options) {
  const question = ++latest;
  document.body.classList.add("busy");
  try {
    const answer = await (await fetch(address, options)).json();
    if (question !== latest) return null;
    say("error", answer.error);
    return answer.error ? null : answer;
  } catch (error) {
    report(error);
    return null;
  } finally {
    if (question === latest) document.body.classList.remove("busy");
  }
}

function showGallery() {
  const tiles = order.slice(first, first + PAGE).map((index) => {
    const [className, mark] = { true: ["right", " ✓"], false: ["wrong", " ✗"] }[right[index]] ?? ["", ""];
    return element(
      "button",
      { className, title: run.images[index], ariaCurrent: index === chosen, onclick: () => pick(index) },
      element("img", { src: `/thumbnails/${index}`, alt: "", loading: "lazy" }),
      element("span", {}, `${index + 1}${mark}`),
    );
  });
  $("gallery").replaceChildren(...tiles);
  $("pages").hidden = order.length <= PAGE;
  $("shown").textContent = `${first + 1} to ${first + tiles.length}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= order.length;
}

function markChosen(index) {
  chosen = index;
  [...$("gallery").children].forEach((tile, place) => (tile.ariaCurrent = order[first + place] === index));
}

function showDrawing({ headline, groups, table }) {
  $("headline").textContent = headline;
  $("groups").replaceChildren(
    ...groups.flatMap(({ title, pictures }) => [
      element("h3", {}, title),
      element(
        "div",
        { className: pictures[0][0] ? "pictures" : "pictures single" },
        ...pictures.map(([caption, src]) =>
          element("figure", {}, element("img", { src, alt: caption || title }), element("figcaption", {}, caption)),
        ),
      ),
    ]),
  );
  $("table").replaceChildren(
    ...table.map((row, index) => element("tr", {}, ...row.map((cell) => element(index ? "td" : "th", {}, cell)))),
  );
}

function showResult(answer, source) {
  showDrawing(answer);
  $("source").textContent = source;
  say("verdict", answer.truth && `${answer.right ? "Right" : "Wrong"}: ${answer.truth}`);
  $("verdict").className = answer.right ? "right" : "wrong";
  key = answer.key;
  $("slider").hidden = !key;
  $("threshold").value = answer.threshold;
  $("threshold-value").value = answer.threshold?.toFixed(2);
  $("drop").hidden = true;
  $("result").hidden = false;
  if ($("stage").getBoundingClientRect().top < 0) $("stage").scrollIntoView();
}

async function pick(index) {
  markChosen(index);
  const answer = await ask(`/results/${index}`);
  if (answer) showResult(answer, `${index + 1}. ${run.images[index]}`);
}

async function upload(file) {
  if (!file) return;
  if (file.size > run.most_megabytes * 1e6) {
    return say("error", `${file.name} is too large: the limit is ${run.most_megabytes} MB.`);
  }
  const answer = await ask(`/upload?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
  if (answer) {
    markChosen(null);
    showResult(answer, file.name);
  }
}

async function slide() {
  $("threshold-value").value = $("threshold").valueAsNumber.toFixed(2);
  if (slide.waiting) return; // one request at a time; the next takes the newest position
  slide.waiting = true;
  for (let asked; asked !== $("threshold").value; ) {
    asked = $("threshold").value;
    const answer = await ask(`/again/${key}?threshold=${asked}`);
    if (!answer) break;
    showDrawing(answer);
  }
  slide.waiting = false;
}

async function* updates(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function testAll() {
  $("test-all").disabled = true;
  Object.assign($("progress"), { hidden: false, max: order.length, value: 0 });
  try {
    for await (const update of updates(await fetch("/test-all", { method: "PUT" }))) {
      if (update.error) throw new Error(update.error);
      $("progress").value = update.done ?? order.length;
      if (!update.figures) continue;
      $("figures").replaceChildren(...update.figures.map((text) => element("li", {}, text)));
      right = update.right;
      order.sort((a, b) => right[a] - right[b] || a - b);
      turnTo(0);
    }
  } catch (error) {
    report(error);
  }
  $("test-all").disabled = false;
  $("progress").hidden = true;
}

function turnTo(place) {
  first = place;
  showGallery();
}

document.title = `${run.name} - hoglbp`;
$("kind").textContent = run.kind;
$("name").textContent = run.name;
$("count").textContent = `${order.length.toLocaleString("en")} test images`;
$("tests").hidden = !order.length;
if (order.length) $("hint").textContent = "or pick a test image. Nothing leaves this computer.";
say("notice", run.notice);
showGallery();

$("test-all").onclick = testAll;
$("previous").onclick = () => turnTo(first - PAGE);
$("next").onclick = () => turnTo(first + PAGE);
$("threshold").oninput = slide;
$("choose").onclick = $("drop").onclick = () => $("file").click();
$("file").onchange = () => upload($("file").files[0]).finally(() => ($("file").value = ""));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") upload(event.dataTransfer.files[0]);
  });
}
document.body.classList.add(run.kind, "ready");
