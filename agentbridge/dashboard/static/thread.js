// One page of a conversation.

import { post } from "./api.js";
import { bodyView } from "./body.js";
import { amountOf, detailsOf, STATUSES, titleOf } from "./contents.js";
import { h } from "./dom.js";
import { answers } from "./drafts.js";
import { currentRoute, go } from "./route.js";
import { perform } from "./store.js";
import * as ui from "./widgets.js";

const STATES = {
  queued: ["warn", "Queued", "In this PC's outbox"],
  stored: ["warn", "Waiting", "On the recipient's PC, until a session of that name is online"],
  delivered: ["info", "Delivered", "In the recipient's inbox, and not read yet"],
  read: ["good", "Read", "The recipient has it"],
  cancelled: ["plain", "Cancelled", "Withdrawn before anybody saw it"],
  failed: ["bad", "Failed", "It will not be delivered"],
  expired: ["bad", "Expired", "It was never sent"],
  unconfirmed: ["warn", "Unconfirmed", "Sent, but not acknowledged in time"],
};

export function recipientOf({ host, recipient }) {
  return host ? `${host}/${recipient}` : recipient;
}

function withdraw({ id }) {
  return perform(id, async () => {
    const { cancelled } = await post(`mail/${id}/cancel`);
    if (!cancelled) throw new Error("It is too late to withdraw this message.");
  });
}

function transferView(transfer) {
  const amount = h("span.hint", {}, amountOf(transfer).join(" · "));
  const status = ui.badge(...STATUSES[transfer.status]);
  const heading = h("p.buttons", {}, h("strong", {}, titleOf(transfer)), status, amount);
  return [heading, detailsOf(transfer)];
}

/** The note that came with the answer to a send holds only until the message moves on. */
function whyItWaits(message) {
  const { id, state } = message;
  const answer = answers.get(id);
  if (answer?.state === state && answer.note) return answer.note;
  return state === "stored" && `${recipientOf(message)} is not online, and has not read this.`;
}

/** Mail for a name that nobody has had is as unseen as mail that has not left. */
function canWithdraw({ id, state }) {
  return state === "queued" || (state === "stored" && answers.get(id)?.states.some(({ unknown }) => unknown));
}

function messageItem(message) {
  const { id, from, state, error, createdAt, transfer, unread } = message;
  const [tone, label, meaning] = unread ? ["info", "Unread"] : STATES[state];
  const recipient = recipientOf(message);
  const note = whyItWaits(message);
  return h(
    from.name === "console" ? "li.message.own" : "li.message",
    { key: `${id} ${recipient}` },
    h(
      "header",
      {},
      h("span", {}, h("strong", {}, from.name), h("span.hint", {}, " to "), recipient),
      h("span.hint", {}, ui.when(createdAt)),
      h(`span.badge.${tone}`, { title: meaning }, label),
    ),
    transfer ? transferView(transfer) : bodyView(message),
    error ? h(`div.notice.${tone}`, {}, ui.prose(error)) : note && h("p.note", {}, ui.prose(note)),
    canWithdraw(message) && h("div.buttons", {}, ui.actionButton(id, "Withdraw", () => withdraw(message), "small")),
    ui.actionError(id, state),
  );
}

/** An agent with a shell may be waiting on `console`'s inbox, so even that is marked read only on request. */
export function markAsReadButton(conversationId, messages) {
  const markRead = () => perform("read", () => post("mail/read-all", { conversationId, through: messages.at(-1).seq }));
  return messages.some(({ unread }) => unread) && ui.actionButton("read", "Mark as read", markRead, "small");
}

function turn(label, cursor) {
  return ui.button(label, () => go({ before: undefined, after: undefined, ...cursor }), "small");
}

export function thread({ messages, earlier, later }) {
  const { conversation, before, after } = currentRoute();
  const attributes = { key: `${conversation} ${before} ${after}`, tabindex: 0, role: "log", "aria-label": "Messages" };
  const page = h(
    "div.stack",
    {},
    earlier && h("div.pager", {}, turn("Earlier messages", { before: messages[0].seq })),
    h("ol", {}, messages.map(messageItem)),
    later && h("div.pager", {}, turn("Later messages", { after: messages.at(-1).seq }), turn("Newest messages", {})),
  );
  return h(after ? "div.thread" : "div.thread.from-bottom", attributes, page);
}
