const KEY_ITEM = "mailKey";
const READ_TIMEOUT_MS = 15000;

class ApiError extends Error {
  /** `status` is 0 when the broker did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Move the mail key from the sign-in link to storage which, unlike a cookie, other ports of this host cannot read. */
export function keepMailKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  localStorage.setItem(KEY_ITEM, key);
  history.replaceState(null, "", "/");
}

export function get(path) {
  return request(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

export function post(path, body = {}) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

async function request(path, options) {
  const headers = { "content-type": "application/json", "x-agent-bridge": "1" };
  if (path.startsWith("mail/")) headers["x-agent-bridge-key"] = localStorage.getItem(KEY_ITEM) ?? "";
  let response, answer;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers });
    answer = await response.json();
  } catch {
    throw new ApiError(0, "The broker is not answering. Run `agent-bridge dashboard` to start it and sign in again.");
  }
  if (!response.ok) throw new ApiError(response.status, answer.error);
  return answer;
}
