// The frame around the tabs.

import { signIn } from "./api.js";
import { h, patch } from "./dom.js";
import { messagesTab } from "./messages.js";
import { networkTab } from "./network.js";
import { currentRoute } from "./route.js";
import { command, data, failures, refresh, run } from "./store.js";
import { transfersTab } from "./transfers.js";
import { badge, notice, prose } from "./widgets.js";

const TABS = [networkTab, transfersTab, messagesTab];
const SOURCES = { status: "status", network: "network", peers: "peers", transfers: "transfers" };

const placeInTab = new Map();

function currentTab() {
  return TABS.find((tab) => tab.id === currentRoute().tab) ?? networkTab;
}

/** Of a tab in the background only the title shows. */
function sources() {
  return { unread: "mail/unread", ...(!document.hidden && { ...SOURCES, ...currentTab().sources?.() }) };
}

function tabLink(tab) {
  const number = tab.count?.();
  const attributes = { href: placeInTab.get(tab.id) ?? `#${tab.id}`, "aria-current": tab === currentTab() && "page" };
  return h("a", attributes, tab.title, number > 0 && h("span.count", {}, number.toLocaleString("en")));
}

function health() {
  if (failures.status) return badge("bad", failures.status.status === 403 ? "Signed out" : "Not answering");
  if (!data.network) return null;
  const { enabled, config } = data.network;
  if (enabled) return badge("good", "Networking on");
  return config.enabled ? badge("bad", "Not listening") : badge("plain", "Networking off");
}

function problems() {
  const failure = failures.status ?? failures.network ?? failures.peers;
  if (!failure) return data.status?.problems.map((text) => notice("bad", prose(text)));
  const wayIn = failure.status === 0 && prose(` Run \`${command("dashboard")}\` to start it and sign in again.`);
  return notice("bad", prose(failure.message), wayIn);
}

function render() {
  const tab = currentTab();
  placeInTab.set(currentRoute().tab, location.hash);
  const name = data.network && (data.network.identity ?? data.network.config).name;
  const unread = messagesTab.count();
  document.title = [unread ? `(${unread}) ${tab.title}` : tab.title, name, "agent-bridge"].filter(Boolean).join(" · ");
  const bar = h(
    "div.bar",
    {},
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), "agent-bridge"),
    h("nav", { "aria-label": "Sections" }, TABS.map(tabLink)),
    h("div.identity", {}, h("strong", {}, name), health()),
  );
  const view = h(`div.${tab.id}`, { key: tab.id }, data.network && data.peers && tab.view());
  patch(document.getElementById("app"), [
    h("header.top", {}, bar),
    h(failures.status ? "main.stale" : "main", {}, problems(), view),
    h("footer", {}, data.status && `agent-bridge ${data.status.version}`),
  ]);
}

/** The first click may have put another button under the pointer. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

function runShortcut(event) {
  const shortcut = currentTab().shortcuts?.[event.key];
  if (!shortcut || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.closest("input, textarea, select") && event.key !== "Escape") return;
  event.preventDefault();
  shortcut();
}

signIn();
addEventListener("hashchange", refresh);
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("keydown", runShortcut);
run(sources, render);
