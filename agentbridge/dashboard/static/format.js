const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power && amount < 100 ? 1 : 0)} ${UNITS[power]}`;
}

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return count(Math.round(seconds / 86400), "day");
}

export function ago(time) {
  const seconds = (Date.now() - time) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

export function countdown(deadline) {
  const seconds = Math.max(0, Math.floor((deadline - Date.now()) / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export function address(host, port) {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** What kind of agent a peer is, and what it is doing. */
export function doing({ agent, activity }) {
  const parts = [agent !== "other" && agent, activity === "approval" ? "awaits approval" : activity];
  return parts.filter(Boolean).join(" · ");
}

export function fingerprint(hex) {
  return hex.slice(0, 16).match(/.{4}/g).join(" ");
}
