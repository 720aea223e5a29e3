// Pairing with a code that another PC made.

import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { data, perform, redraw } from "./store.js";
import * as ui from "./widgets.js";

const entry = { address: "", code: "" };
let linked;

function link() {
  return perform("link", async () => {
    linked = undefined;
    linked = await post("network/link", entry);
    Object.assign(entry, { address: "", code: "" });
  });
}

function discoveredRow(pc) {
  const address = format.address(pc.host, pc.port);
  function choose() {
    entry.address = address;
    redraw();
    ui.focus("code");
  }
  const use = h("button.small", { type: "button", onclick: choose, "aria-label": `Use ${pc.name}` }, "Use");
  return h("li", { key: pc.id }, h("strong", {}, pc.name), h("code", {}, address), ui.fingerprint(pc.fingerprint), use);
}

function discovered() {
  const { config, discovered, discoveryDiagnostics, paired } = data.network;
  if (!config.discovery) return h("p.hint", {}, "Turn on discovery on both PCs to pick the address from a list.");
  if (discoveryDiagnostics?.error) return ui.notice("warn", ui.prose(discoveryDiagnostics.error));
  const strangers = discovered.filter((seen) => !paired.some((pc) => pc.id === seen.id && !pc.unlinked));
  if (!strangers.length) return h("p.hint", {}, "Discovery sees no new PC. A typed address works without it.");
  return [
    h("h3", {}, "Seen on this network ", ui.badge("warn", "Unverified")),
    h("ul.discovered", {}, strangers.map(discoveredRow)),
  ];
}

export function joinCard() {
  const fields = h(
    "div.row",
    {},
    ui.field("Address", ui.textInput(entry, "address", { placeholder: "192.168.1.20:48148" })),
    ui.field("Code", ui.textInput(entry, "code", { id: "code", placeholder: "XXXX-XXXX-XXXX-XXXX-XXXX" })),
    ui.actionButton("link", "Connect"),
  );
  const joined = data.network.paired.find((pc) => pc.id === linked?.id && !pc.unlinked);
  return ui.card(
    "Connect with a code",
    null,
    ui.form(link, fields, ui.actionError("link", entry, data.network.paired.length)),
    joined && ui.notice("good", `Paired with ${joined.name}, fingerprint `, ui.fingerprint(joined.fingerprint), "."),
    discovered(),
  );
}
