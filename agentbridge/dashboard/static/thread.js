// The messages of one conversation.

import { post } from "./api.js";
import { h } from "./dom.js";
import { readable } from "./notices.js";
import { perform } from "./store.js";
import * as ui from "./widgets.js";

const STATES = {
  queued: ["warn", "Queued", "In this PC's outbox"],
  stored: ["plain", "Stored", "On the recipient's PC, but nobody of that name is online"],
  delivered: ["info", "Delivered", "The recipient is online and has not read it yet"],
  read: ["good", "Read", "The recipient has it"],
  cancelled: ["plain", "Cancelled", "Withdrawn before it left"],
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

function messageItem(message) {
  const { id, from, body, conversationId, state, error, createdAt } = message;
  const [tone, label, meaning] = STATES[state];
  const recipient = recipientOf(message);
  return h(
    from.name === "console" ? "li.message.own" : "li.message",
    { key: `${id} ${recipient}` },
    h(
      "header",
      {},
      h("span", {}, h("strong", {}, from.name), h("span.hint", {}, " to "), recipient),
      h("span.hint", {}, ui.when(createdAt)),
      h(`span.badge.${tone}`, { title: meaning }, label),
      state === "queued" && ui.actionButton(id, "Withdraw", () => withdraw(message), "plain.small"),
    ),
    h("p.body", {}, readable(body, conversationId)),
    error && h("div.notice.bad", {}, ui.prose(error)),
    ui.actionError(id),
  );
}

/** An agent with a shell may be waiting on `console`'s inbox, so even that is marked read only on request. */
function unreadNotice(messages) {
  const unread = messages.filter((message) => recipientOf(message) === "console" && message.state !== "read");
  const markRead = () => perform("read", () => post("mail/read", { ids: unread.map(({ id }) => id) }));
  if (!unread.length) return null;
  return h(
    "div.notice.info.offer",
    {},
    h("span", {}, `${unread.length} unread for console`),
    ui.actionButton("read", "Mark as read", markRead, "plain.small"),
  );
}

export function thread(id, messages) {
  const attributes = { key: id, tabindex: 0, role: "log", "aria-label": "Messages" };
  return [
    h("div.thread", attributes, h("ol", {}, messages.map(messageItem))),
    unreadNotice(messages),
    ui.actionError("read"),
  ];
}
