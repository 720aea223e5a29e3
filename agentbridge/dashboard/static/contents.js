// What a transfer holds and how it went, for its row and for the notice that tells of it.

import { h } from "./dom.js";
import * as format from "./format.js";
import { command } from "./store.js";
import * as ui from "./widgets.js";

const NAMES_IN_TITLE = 4;

export const STATUSES = {
  queued: ["plain", "Queued"],
  preparing: ["info", "Preparing"],
  running: ["info", "Running"],
  paused: ["warn", "Paused"],
  completed: ["good", "Completed"],
  cancelled: ["plain", "Cancelled"],
  failed: ["bad", "Failed"],
};

export function titleOf({ names, nameCount, project }) {
  if (project) return `Project ${project.name}`;
  if (!names?.length) return "Files";
  const others = nameCount - NAMES_IN_TITLE;
  return names.slice(0, NAMES_IN_TITLE).join(", ") + (others > 0 ? ` and ${others.toLocaleString("en")} more` : "");
}

export function amountOf({ status, bytes, totalBytes, files, totalFiles, percent }) {
  if (status === "completed") return [format.size(totalBytes), format.count(totalFiles, "file")];
  if (!totalBytes && !totalFiles) return [];
  return [
    `${percent}%`,
    `${format.size(bytes)} of ${format.size(totalBytes)}`,
    `${files.toLocaleString("en")} of ${format.count(totalFiles, "file")}`,
  ];
}

function foldedList(title, texts) {
  if (!texts?.length) return null;
  const items = texts.map((text) => h("li", {}, text));
  return h("details", {}, h("summary", {}, title), h("ul.paths", { tabindex: 0 }, items));
}

export function detailsOf({ id, direction, status, names, paths, message, project, inbox, error, skipped }) {
  const canApply = project && direction === "receive" && status === "completed";
  return [
    message && h("blockquote", {}, message),
    error && h(`div.notice.${status === "failed" ? "bad" : "plain"}`, {}, ui.prose(error)),
    project && [h("p.body", {}, project.summary), foldedList("Changed files", project.changed)],
    !project && foldedList("What was sent", paths ?? (names?.length > NAMES_IN_TITLE && names)),
    foldedList("Left out", skipped),
    canApply && ui.copyable(command(`apply ${id}`), "the command that applies it"),
    !project && inbox && ui.copyable(inbox, "the inbox path"),
  ];
}
