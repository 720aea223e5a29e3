// Transfer notices in plain words. Their bodies have the Node broker's format, which suits programs.

import { size } from "./format.js";

const NOTICE = /^files: \d+% · (\d{1,16}) \/ (\d{1,16}) bytes · ([a-z]+) · ([0-9a-f-]{36})(?: · (.*))?$/;

export function readable(body, conversation) {
  const [, done, total, status, id, details] = NOTICE.exec(body) ?? [];
  if (!id || conversation.replace(/^files-progress-/, "") !== id) return body;
  const amount = done === total ? size(Number(done)) : `${size(Number(done))} of ${size(Number(total))}`;
  return [`Transfer ${status}: ${amount}.`, ...(details?.split(" · ") ?? [])].join("\n");
}
