import { post } from "./api.js";
import { amountOf, detailsOf, STATUSES, titleOf } from "./contents.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { command, data, failures, perform } from "./store.js";
import * as ui from "./widgets.js";

const RATE_WINDOW_MS = 5000;
const SHORTEST_SAMPLE_MS = 500;
const MOST_LISTED = 200;

const samples = new Map();

function isActive({ status }) {
  return !["completed", "cancelled", "failed"].includes(status);
}

/** Bytes a second over the last few seconds, once the transfer has been watched for long enough. */
function measureRate(transfer) {
  const { id, status, bytes } = transfer;
  if (status !== "running") {
    samples.delete(id);
    return undefined;
  }
  const now = performance.now();
  const isRecent = (sample) => now - sample.time < RATE_WINDOW_MS && sample.transfer.bytes <= bytes;
  const recent = (samples.get(id) ?? []).filter(isRecent);
  // The page is drawn more often than it hears of progress.
  if (recent.at(-1)?.transfer !== transfer) recent.push({ time: now, transfer });
  samples.set(id, recent);
  const elapsed = recent.at(-1).time - recent[0].time;
  return elapsed < SHORTEST_SAMPLE_MS ? undefined : ((bytes - recent[0].transfer.bytes) * 1000) / elapsed;
}

function figures(transfer) {
  const { bytes, totalBytes, status, updatedAt } = transfer;
  const rate = measureRate(transfer);
  return [
    ...amountOf(transfer),
    rate !== undefined && `${format.size(rate)}/s`,
    rate > 0 && `${format.duration((totalBytes - bytes) / rate)} left`,
    status !== "running" && ui.when(updatedAt),
  ].filter(Boolean);
}

function routeOf({ from, to }) {
  return `from ${from} to ${to}`;
}

async function cancel(transfer) {
  const { id } = transfer;
  const agreed = await ui.ask({
    title: `Cancel ${titleOf(transfer)}?`,
    text: `This transfer ${routeOf(transfer)} cannot be resumed. Files that have already arrived stay in the inbox.`,
    yes: "Cancel transfer",
    no: "Keep going",
  });
  if (!agreed) return;
  await perform(id, async () => {
    const { cancelled } = await post(`transfers/${id}/cancel`);
    if (!cancelled) throw new Error("It is too late to cancel this transfer.");
  });
}

function transferRow(transfer) {
  const { id, direction, status, percent, waitingFor } = transfer;
  const [tone, label] = STATUSES[status];
  const active = isActive(transfer);
  const title = titleOf(transfer);
  const details = figures(transfer).map((figure) => [" · ", h("span", {}, figure)]);
  return h(
    "li.stack",
    { key: id },
    h(
      "header",
      {},
      h("span.arrow", { "aria-hidden": "true" }, direction === "send" ? "↑" : "↓"),
      h("h3", { title: id }, title),
      ui.badge(tone, label),
      active && h("div.buttons", {}, ui.actionButton(id, "Cancel…", () => cancel(transfer))),
    ),
    active && h(`progress.${tone}`, { max: 100, value: percent, "aria-label": title }),
    h("p.figures.hint", {}, routeOf(transfer), details),
    active && waitingFor && h("p.hint", {}, "Waiting for ", waitingFor),
    detailsOf(transfer),
    ui.actionError(id, status),
  );
}

function list(title, transfers) {
  return transfers.length > 0 && ui.card(title, null, h("ul.rows", {}, transfers.map(transferRow)));
}

function view() {
  const failure = failures.transfers && !failures.status && ui.notice("bad", ui.prose(failures.transfers.message));
  if (!data.transfers) return failure;
  const { transfers } = data.transfers;
  // Ordered by last update, running transfers would swap places under the pointer.
  const active = transfers.filter(isActive).sort((a, b) => b.createdAt - a.createdAt || a.id.localeCompare(b.id));
  const ended = transfers.filter((transfer) => !isActive(transfer));
  const help = `Ask an agent to send files, or run \`${command("send-files laptop/console PATH")}\`.`;
  return [
    failure,
    list("In progress", active),
    list("Finished", ended),
    transfers.length >= MOST_LISTED && h("p.hint", {}, `Only the latest ${MOST_LISTED} are listed.`),
    !transfers.length && ui.card("Transfers", null, ui.empty("No transfers yet", help)),
  ];
}

export const transfersTab = {
  id: "transfers",
  title: "Transfers",
  view,
  count: () => data.transfers?.transfers.filter(isActive).length,
};
