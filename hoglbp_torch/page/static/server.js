// Questions to the server. Every failure becomes an Error whose message names its cause.

export const run = await (await fetch("/run")).json();

export function address(path, options = {}) {
  const given = Object.entries({ run: run.id, ...options }).filter(([, value]) => value !== null);
  return `${path}?${new URLSearchParams(given)}`;
}

export async function request(path, options, init) {
  const response = await fetch(address(path, options), init).catch(() => {
    throw new Error("No answer. Is hoglbp view still running?");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: "That failed: the terminal has the details." }));
  if (answer.stale) {
    // The place in this tab's address belongs to the run that has gone.
    history.replaceState(null, "", "/");
    location.reload();
  }
  throw new Error(answer.error);
}

export async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

// Runs `work` one at a time. Calls that come meanwhile make it run once more, with the latest state.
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
    return (running ??= drain());
  };
}
