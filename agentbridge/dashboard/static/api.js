const KEY_ITEM = "key";
const READ_TIMEOUT_MS = 15000;

class ApiError extends Error {
  /** `status` is 0 when the broker did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Move the key from the sign-in link to storage which, unlike a cookie, no other port of this host is sent. */
export function signIn() {
  // The broker serves the page with `t` only if it is right.
  const secret = new URLSearchParams(location.search).get("t");
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (secret) localStorage.setItem(KEY_ITEM, key ?? secret);
  if (secret || key) history.replaceState(null, "", "/");
}

export function get(path) {
  return request(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

export function post(path, body = {}) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

async function request(path, options) {
  const key = localStorage.getItem(KEY_ITEM) ?? "";
  const headers = { "content-type": "application/json", "x-agent-bridge": "1", "x-agent-bridge-key": key };
  let response, answer;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers });
    answer = await response.json();
  } catch {
    throw new ApiError(0, "The broker is not answering.");
  }
  if (!response.ok) throw new ApiError(response.status, answer.error);
  return answer;
}
