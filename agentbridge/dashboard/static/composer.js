// The box for writing as `console`.

import { h } from "./dom.js";
import { forget, openDraft, saveDrafts, send, unanswered } from "./drafts.js";
import { go } from "./route.js";
import { isBusy, redraw } from "./store.js";
import { recipientOf } from "./thread.js";
import * as ui from "./widgets.js";

// The broker's own notices come from this name, and take no reply.
const NOTIFIER = "agent-bridge";

function lastCorrespondent(messages) {
  const names = messages.flatMap((message) => [recipientOf(message), message.from.name]);
  return names.findLast((name) => name !== "console" && name !== NOTIFIER);
}

function submitOnControlEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
}

/** The box is free again at once, however long the other PC takes to answer. */
function submit(draft, openId, messages) {
  const to = draft.to.trim();
  const { body } = draft;
  const conversationId = openId || crypto.randomUUID();
  const replyTo = messages.findLast((message) => message.from.name === to && recipientOf(message) === "console")?.id;
  Object.assign(draft, { body: "", refusal: undefined });
  openDraft(conversationId).to = to;
  go({ conversation: conversationId, write: undefined, before: undefined, after: undefined });
  ui.focus("body");
  send({ id: crypto.randomUUID(), to, body, conversationId, replyTo });
}

function unansweredItem({ refusal, ...message }) {
  const { id, to, body } = message;
  if (isBusy(`send ${id}`)) return h("p.hint.one-line", { key: id, role: "status" }, `Sending to ${to}: ${body}`);
  function discard() {
    forget(id);
    redraw();
  }
  const trouble = refusal ?? "The broker's answer did not come. Trying again cannot send it twice.";
  return h(
    `div.stack.notice.${refusal ? "bad" : "warn"}`,
    { key: id, role: "alert" },
    h("p", {}, h("strong", {}, `To ${to}. `), ui.prose(trouble)),
    h("blockquote", {}, body),
    h("div.buttons", {}, ui.button("Try again", () => send(message), "small"), ui.button("Discard", discard, "small")),
  );
}

export function composer(conversationId, messages, peers) {
  const draft = openDraft(conversationId);
  // Filled in once. After that only the person changes it, whoever writes next.
  draft.to ??= lastCorrespondent(messages);
  for (const { id } of messages) forget(id);

  /** Typing draws nothing unless it ends an error, so it is as quick in a long thread as in an empty one. */
  function bound(name) {
    function oninput({ target }) {
      const { refusal } = draft;
      Object.assign(draft, { [name]: target.value, refusal: undefined });
      saveDrafts();
      if (refusal) redraw();
    }
    return { id: name, value: draft[name] ?? "", required: true, oninput, onkeydown: submitOnControlEnter };
  }

  const to = { ...bound("to"), list: "peer-names", placeholder: "laptop/claude-app", spellcheck: "false" };
  const names = peers.map((peer) => h("option", { key: peer.id, value: peer.name }));
  return ui.form(
    () => submit(draft, conversationId, messages),
    [...unanswered.values()].map(unansweredItem),
    h("label.recipient", {}, "To", h("input", to)),
    h("datalist", { id: "peer-names" }, names),
    h("textarea", { ...bound("body"), rows: conversationId ? 3 : 8, "aria-label": "Message", placeholder: "Message" }),
    draft.refusal && ui.notice("bad", ui.prose(draft.refusal)),
    h(
      "div.buttons",
      {},
      h("button.primary", {}, "Send"),
      h("span.hint", {}, "Ctrl+Enter sends. Agents see it as from console."),
    ),
  );
}
