// The list beside the open conversation: conversations, transfer notices, or what a search found.

import { post } from "./api.js";
import { STATUSES, titleOf } from "./contents.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { currentRoute, go, withQuery } from "./route.js";
import { data, failures, perform } from "./store.js";
import { recipientOf } from "./thread.js";
import * as ui from "./widgets.js";

const PREVIEW_CHARACTERS = 140;
const LEAD_IN_CHARACTERS = 20;

const typed = { search: undefined };

export function listSource() {
  const { search, list, older: before } = currentRoute();
  if (search) return withQuery("mail/search", { text: search, before });
  return withQuery("mail/conversations", { before, transfers: list === "transfers", unread: list === "unread" });
}

function previewOf(text, transfer) {
  if (!transfer) return text;
  return [`${STATUSES[transfer.status][1]}: ${titleOf(transfer)}`, transfer.message].filter(Boolean).join(" · ");
}

function around(search, body) {
  const [word] = search.toLowerCase().match(/[\p{L}\p{N}]+/u) ?? [];
  const start = Math.max(0, body.toLowerCase().indexOf(word) - LEAD_IN_CHARACTERS);
  return (start ? "…" : "") + body.slice(start, start + PREVIEW_CHARACTERS);
}

/** Newest first, whichever list it is. `place` is the part of the route that opens an entry. */
function entries() {
  const { conversations = [], messages = [] } = data.list ?? {};
  const found = messages.toReversed().map((message) => ({
    seq: message.seq,
    place: { conversation: message.conversationId, after: String(message.seq - 1) },
    title: `${message.from.name} to ${recipientOf(message)}`,
    preview: previewOf(around(currentRoute().search, message.body), message.transfer),
    facts: ui.when(message.createdAt),
  }));
  const talks = conversations.map(({ id, seq, participants, messages, unread, preview, transfer, updatedAt }) => ({
    seq,
    unread,
    place: { conversation: id },
    title: participants.join(", "),
    preview: previewOf(preview, transfer),
    facts: [format.count(messages, "message"), " · ", ui.when(updatedAt)],
  }));
  return [...found, ...talks];
}

function isOpen({ place }) {
  const route = currentRoute();
  return Object.entries(place).every(([name, value]) => route[name] === value);
}

function open({ place }) {
  go({ write: undefined, before: undefined, after: undefined, ...place });
}

export function focusList() {
  ui.focus("list-stop");
}

/** Open the entry that is `step` places down from the open one. */
export function openNeighbour(step) {
  const all = entries();
  const index = all.findIndex(isOpen);
  const next = all[index < 0 ? 0 : index + step];
  if (next) open(next);
  focusList();
}

function moveByArrows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  openNeighbour(step);
}

/** Tab stops at one entry only, so that the way past the list is short. */
function entryItem(entry, isStop) {
  const { place, unread, title, preview, facts } = entry;
  function onclick({ detail: clicks }) {
    open(entry);
    if (!clicks) ui.focus("body");
  }
  const attributes = { id: isStop && "list-stop", tabindex: isStop ? 0 : -1, "aria-current": isOpen(entry) && "true" };
  const content = [
    h("strong", {}, unread > 0 && h("span.count", { title: "Unread for console" }, unread), title),
    h("span.preview", {}, preview),
    h("span.hint", {}, facts),
  ];
  return h("li", { key: JSON.stringify(place) }, h("button.item.conversation", { ...attributes, onclick }, content));
}

function searchForm() {
  function search(text) {
    typed.search = undefined;
    go({ search: text, older: undefined });
  }
  function oninput({ target }) {
    typed.search = target.value;
    if (!target.value) search("");
  }
  const value = typed.search ?? currentRoute().search ?? "";
  const attributes = { id: "search", type: "search", "aria-label": "Search", placeholder: "Search all messages" };
  return ui.form(() => search((typed.search ?? value).trim()), h("input", { ...attributes, value, oninput }));
}

function filters() {
  const { mail = 0, transfers = 0 } = data.list?.unread ?? {};
  function filter(label, list, unread) {
    const attributes = { "aria-pressed": String(currentRoute().list === list), onclick: () => go({ list, older: "" }) };
    return h("button.small", attributes, label, unread > 0 && h("span.count", {}, unread.toLocaleString("en")));
  }
  const choices = [filter("Mail"), filter("Unread", "unread", mail), filter("Files", "transfers", transfers)];
  return h("div.filters", {}, choices);
}

function nothing() {
  const { search, list } = currentRoute();
  if (search) return ui.empty("Nothing found", "Search looks for whole words. End one with `*` to match its start.");
  if (list === "unread") return ui.empty("Nothing unread", "Mail for console waits here until it is marked read.");
  if (list === "transfers") return ui.empty("No notices of files", "One comes when a transfer ends.");
  return ui.empty("No messages yet", "What agents say to each other appears here.");
}

function listing() {
  const { older } = currentRoute();
  const all = entries();
  const stop = all.find(isOpen) ?? all[0];
  const items = all.map((entry) => entryItem(entry, entry === stop));
  return h(
    "div.conversations",
    { key: listSource() },
    older && h("div.pager", {}, ui.button("Newest", () => go({ older: undefined }), "small")),
    all.length ? h("ul", { onkeydown: moveByArrows }, items) : data.list && nothing(),
    data.list?.more && h("div.pager", {}, ui.button("Older", () => go({ older: all.at(-1).seq }), "small")),
  );
}

export function conversationsCard(newMessage) {
  const markAllRead = () => perform("read all", () => post("mail/read-all"));
  return ui.card(
    "Conversations",
    ui.button("New message", newMessage, "small"),
    searchForm(),
    !currentRoute().search && filters(),
    !failures.status && failures.list && ui.notice("bad", ui.prose(failures.list.message)),
    listing(),
    data.unread?.unread > 0 && ui.actionButton("read all", "Mark all read", markAllRead, "small"),
    ui.actionError("read all", data.unread),
  );
}
