// The Messages tab: who is online, the conversations, and the one that is open.

import { composer } from "./composer.js";
import { conversationsCard, focusList, listSource, openNeighbour } from "./conversations.js";
import { h } from "./dom.js";
import { openDraft } from "./drafts.js";
import * as format from "./format.js";
import { currentRoute, go, withQuery } from "./route.js";
import { data, failures } from "./store.js";
import { markAsReadButton, thread } from "./thread.js";
import * as ui from "./widgets.js";

const NOTHING_OPEN = { conversation: undefined, write: undefined, before: undefined, after: undefined };
const KEYS = { j: "next", k: "previous", r: "reply", n: "new", "/": "search", Esc: "list" };

function writeTo(name) {
  if (name) openDraft("").to = name;
  go({ ...NOTHING_OPEN, write: true });
  ui.focus(name ? "body" : "to");
}

/** A narrow window shows the lists or the conversation, and a hidden list cannot take the focus. */
function backToList() {
  if (!document.getElementById("search").checkVisibility()) go(NOTHING_OPEN);
  document.activeElement.blur();
  focusList();
}

function peerItem(peer) {
  const name = peer.host ? peer.name.slice(peer.host.length + 1) : peer.name;
  const attributes = { title: peer.cwd, "aria-label": `Write to ${peer.name}`, onclick: () => writeTo(peer.name) };
  const content = [h("span.name", {}, name), h("span.hint", {}, format.doing(peer))];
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

function openCard(peers) {
  const { conversation = "" } = currentRoute();
  const page = conversation && data.thread;
  const messages = page?.messages ?? [];
  const failure = conversation && !failures.status && failures.thread;
  const controls = [markAsReadButton(conversation, messages), ui.button("Back", backToList, "small.when-narrow")];
  return ui.card(
    conversation ? "Conversation" : "New message",
    h("div.buttons", {}, controls),
    failure && ui.notice("bad", ui.prose(failure.message)),
    ui.actionError("read", conversation),
    conversation && thread({ ...page, messages }),
    composer(conversation, messages, peers),
  );
}

function view() {
  if (!failures.status && failures.list?.status === 403) return ui.notice("bad", ui.prose(failures.list.message));
  const { conversation, write } = currentRoute();
  const peers = data.peers.peers.filter((peer) => peer.name !== "console");
  const keys = Object.entries(KEYS).map(([key, meaning]) => h("span", {}, h("kbd", {}, key), ` ${meaning}`));
  const [lists, open] = conversation || write ? [".when-wide", ""] : ["", ".when-wide"];
  return [
    h(`div.column.lists${lists}`, {}, conversationsCard(() => writeTo("")), onlineCard(peers)),
    h(`div.column.open${open}`, {}, openCard(peers), h("p.keys.hint.when-wide", {}, keys)),
  ];
}

function sources() {
  const { conversation: id, before, after } = currentRoute();
  return { list: listSource(), ...(id && { thread: withQuery("mail/conversation", { id, before, after }) }) };
}

export const messagesTab = {
  id: "messages",
  title: "Messages",
  view,
  sources,
  count: () => data.unread?.unread,
  shortcuts: {
    j: () => openNeighbour(1),
    k: () => openNeighbour(-1),
    r: () => ui.focus("body"),
    n: () => writeTo(""),
    "/": () => ui.focus("search"),
    Escape: backToList,
  },
};
