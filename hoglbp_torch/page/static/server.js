// Requests to the server. Every failure becomes an Error whose message names its cause.

export const run = await (await fetch("/run")).json();

export function urlOf(path, options = {}) {
  const given = Object.entries({ run: run.id, ...options }).filter(([, value]) => value !== null);
  return `${path}?${new URLSearchParams(given)}`;
}

export async function request(path, options, init) {
  const response = await fetch(urlOf(path, options), init).catch(() => {
    throw new Error("No answer. Is hoglbp view still running?");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: "That failed: the terminal has the details." }));
  if (answer.stale) location.reload(); // the address already has the place that was asked for
  throw new Error(answer.error);
}

export async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// Wraps `work` so that it never overlaps itself. Calls that come meanwhile make it run once more.
export function oneAtATime(work) {
  let running = null;
  let isWanted = false;
  async function drain() {
    while (isWanted) {
      isWanted = false;
      await work();
    }
    running = null;
  }
  return () => {
    isWanted = true;
    running ??= drain();
    return running;
  };
}
