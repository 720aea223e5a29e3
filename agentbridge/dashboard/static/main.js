// The frame around the tabs.

import { signIn } from "./api.js";
import { h, patch } from "./dom.js";
import { messagesTab } from "./messages.js";
import { networkTab } from "./network.js";
import { command, data, failures, refresh, run } from "./store.js";
import { transfersTab } from "./transfers.js";
import { badge, notice, prose } from "./widgets.js";

const TABS = [networkTab, transfersTab, messagesTab];
const SOURCES = { status: "status", network: "network", peers: "peers", transfers: "transfers", unread: "mail/unread" };

function currentTab() {
  return TABS.find((tab) => location.hash === `#${tab.id}`) ?? networkTab;
}

function tabLink(tab) {
  const number = tab.count?.();
  const attributes = { href: `#${tab.id}`, "aria-current": tab === currentTab() && "page" };
  return h("a", attributes, tab.title, number > 0 && h("span.count", {}, number));
}

function health() {
  if (failures.status) return badge("bad", failures.status.status === 403 ? "Signed out" : "Not answering");
  if (!data.network) return null;
  const { enabled, config } = data.network;
  if (enabled) return badge("good", "Networking on");
  return config.enabled ? badge("bad", "Networking failed") : badge("plain", "Networking off");
}

function problems() {
  const failure = failures.status ?? failures.network ?? failures.peers;
  if (!failure) return data.status?.problems.map((text) => notice("bad", prose(text)));
  const wayIn = failure.status === 0 && prose(` Run \`${command("dashboard")}\` to start it and sign in again.`);
  return notice("bad", prose(failure.message), wayIn);
}

function render() {
  const tab = currentTab();
  const name = data.network?.config.name;
  document.title = [tab.title, name, "agent-bridge"].filter(Boolean).join(" · ");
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

signIn();
addEventListener("hashchange", refresh);
run(() => ({ ...SOURCES, ...currentTab().sources?.() }), render);
