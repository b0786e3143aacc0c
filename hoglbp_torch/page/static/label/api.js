// Requests to the server. Every failure becomes an Error whose message names its cause.

const key = new URLSearchParams(location.search).get("key") ?? "";

export function urlOf(path, options = {}) {
  const given = Object.entries({ key, ...options }).filter(([, value]) => value !== null);
  return `${path}?${new URLSearchParams(given)}`;
}

// An error `isRefusal` if the same request would only be refused again.
async function request(url, init) {
  const response = await fetch(url, init).catch(() => {
    throw new Error("hoglbp label has stopped: start it again, and open the address that it prints.");
  });
  const answer = await response.json().catch(() => ({ error: "That failed: the terminal has the details." }));
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error), { isRefusal: ![403, 503].includes(response.status) });
}

export function get(path, options) {
  return request(urlOf(path, options));
}

export function put(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(urlOf(path), { method: "PUT", headers, body: JSON.stringify(body) });
}
