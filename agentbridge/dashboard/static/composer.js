// The box for writing as `console`. Each conversation keeps a draft of its own.

import { post } from "./api.js";
import { h } from "./dom.js";
import { perform } from "./store.js";
import { recipientOf } from "./thread.js";
import * as ui from "./widgets.js";

// The broker's own notices come from this name, and take no reply.
const NOTIFIER = "agent-bridge";

const drafts = new Map();

function draftFor(conversationId) {
  if (!drafts.has(conversationId)) drafts.set(conversationId, { to: undefined, body: "" });
  return drafts.get(conversationId);
}

export function startDraft(to) {
  draftFor(undefined).to = to;
}

function lastCorrespondent(messages) {
  const names = messages.flatMap((message) => [recipientOf(message), message.from.name]);
  return names.findLast((name) => name !== "console" && name !== NOTIFIER);
}

function submitOnControlEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
}

export function composer({ conversationId, messages, peers, onSent }) {
  const draft = draftFor(conversationId);
  const name = `send ${conversationId}`;
  // Once there is text the recipient stays put, whoever writes next.
  if (!draft.body && !draft.chosen && conversationId) draft.to = lastCorrespondent(messages);

  function send() {
    const { body } = draft;
    const to = draft.to.trim();
    const replyTo = messages.findLast((message) => message.from.name === to && recipientOf(message) === "console")?.id;
    return perform(name, async () => {
      const sent = await post("mail/send", { to, body, conversationId, replyTo });
      // Keep whatever was typed while it was on its way.
      if (draft.body.startsWith(body)) draft.body = draft.body.slice(body.length);
      onSent(sent.conversationId);
    });
  }

  function chooseRecipient({ target }) {
    Object.assign(draft, { to: target.value, chosen: true });
  }

  const to = { id: "to", list: "peer-names", placeholder: "laptop/claude-app", required: true, spellcheck: "false" };
  const body = { id: "body", rows: conversationId ? 3 : 8, required: true, onkeydown: submitOnControlEnter };
  const names = peers.map((peer) => h("option", { key: peer.id, value: peer.name }));
  return ui.form(
    send,
    ui.field("To", h("input", { ...to, value: draft.to ?? "", oninput: chooseRecipient })),
    h("datalist", { id: "peer-names" }, names),
    ui.field("Message", h("textarea", { ...body, ...ui.bound(draft, "body") })),
    ui.actionError(name),
    h(
      "div.buttons",
      {},
      ui.actionButton(name, "Send", undefined, "primary"),
      h("span.hint", {}, "Ctrl+Enter sends. Agents see it as from console, a peer like any other."),
    ),
  );
}
