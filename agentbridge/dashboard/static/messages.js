// The Messages tab: who is online, the conversations, and the one that is open.

import { composer, startDraft } from "./composer.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { readable } from "./notices.js";
import { data, failures, refresh } from "./store.js";
import { thread } from "./thread.js";
import * as ui from "./widgets.js";

let openId;

function source(id) {
  return `conversation ${id}`;
}

function open(id) {
  if (id !== openId) delete data[source(openId)];
  openId = id;
  refresh();
}

/** In a narrow window the conversation is below the lists. */
function show(id) {
  open(id);
  document.getElementById("open").scrollIntoView({ block: "nearest" });
}

function follow(id) {
  if (!openId) open(id);
}

function writeTo(name) {
  startDraft(name);
  open(undefined);
  ui.focus(name ? "body" : "to");
}

function peerItem(peer) {
  const name = peer.host ? peer.name.slice(peer.host.length + 1) : peer.name;
  const attributes = { title: peer.cwd, "aria-label": `Write to ${peer.name}`, onclick: () => writeTo(peer.name) };
  const detail = [peer.agent !== "other" && peer.agent, peer.activity].filter(Boolean).join(" · ");
  const content = [h("span.name", {}, name), h("span.hint", {}, detail)];
  return h("li", { key: peer.id }, h("button.item.peer", attributes, content));
}

function onlineCard(peers) {
  function group(title, host, nobody) {
    const there = peers.filter((peer) => peer.host === host);
    const list = there.length ? h("ul", {}, there.map(peerItem)) : h("p.hint", {}, nobody);
    return h("div.host", { key: title }, h("h3", {}, title), list);
  }
  const { config, paired } = data.network;
  return ui.card(
    "Online",
    null,
    group(`${config.name} (this PC)`, undefined, "No agent sessions"),
    paired.map((pc) => group(pc.name, pc.name, pc.connected ? "Nobody" : "Disconnected")),
  );
}

function conversationItem({ id, participants, messages, unread, preview, updatedAt }) {
  const content = [
    h("strong", {}, unread > 0 && h("span.count", { title: "Unread for console" }, unread), participants.join(", ")),
    h("span.preview", {}, readable(preview, id)),
    h("span.hint", {}, format.count(messages, "message"), " · ", ui.when(updatedAt)),
  ];
  const attributes = { "aria-current": id === openId && "true", onclick: () => show(id) };
  return h("li", { key: id }, h("button.item.conversation", attributes, content));
}

function conversationsCard() {
  const conversations = data.conversations?.conversations;
  return ui.card(
    "Conversations",
    ui.button("New message", () => writeTo(""), "plain.small"),
    conversations?.length === 0 && ui.empty("No messages yet", "What agents say to each other appears here."),
    conversations?.length > 0 && h("ul.conversations", {}, conversations.map(conversationItem)),
  );
}

function openCard(peers) {
  const messages = openId ? (data[source(openId)]?.messages ?? []) : [];
  const failure = openId && !failures.status && failures[source(openId)];
  return ui.card(
    openId ? "Conversation" : "New message",
    null,
    failure && ui.notice("bad", ui.prose(failure.message)),
    openId && thread(openId, messages),
    composer({ conversationId: openId, messages, peers, onSent: follow }),
  );
}

function view() {
  const failure = !failures.status && failures.conversations;
  const notice = failure && ui.notice("bad", ui.prose(failure.message));
  if (failure?.status === 403) return notice;
  const peers = data.peers.peers.filter((peer) => peer.name !== "console");
  return [
    notice,
    h("div.column.side", {}, conversationsCard(), onlineCard(peers)),
    h("div.column", { id: "open" }, openCard(peers)),
  ];
}

export const messagesTab = {
  id: "messages",
  title: "Messages",
  view,
  count: () => data.unread?.unread,
  sources: () => ({
    conversations: "mail/conversations",
    ...(openId && { [source(openId)]: `mail/conversation?${new URLSearchParams({ id: openId })}` }),
  }),
};
