// The two ends of pairing: showing a code, and using one.

import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { isLoopback } from "./settings.js";
import { data, perform, redraw } from "./store.js";
import * as ui from "./widgets.js";

const entry = { address: "", code: "" };
let invitation;
let linked;

function invite() {
  return perform("invite", async () => {
    const known = new Set(data.network.paired.map((pc) => pc.id));
    invitation = { ...(await post("network/pair")), known };
  });
}

function ownAddresses() {
  const { addresses, config, port } = data.network;
  const hosts = ["0.0.0.0", "::"].includes(config.bind) ? addresses : [config.bind];
  return hosts.map((host) => format.address(host, port));
}

function liveInvitation({ code, shortCode, expiresAt }) {
  const addresses = ownAddresses().map((address) => ui.copyable(address, `the address ${address}`));
  return [
    ui.copyable(shortCode, "the code", "short-code"),
    h("p.hint", {}, "Waiting for the other PC. The code works once, and expires in ", format.countdown(expiresAt), "."),
    isLoopback(data.network.config.bind) &&
      ui.notice("warn", "Other PCs cannot reach this one. Change “Reachable from”, or create the code over there."),
    h("p", {}, ui.prose("On the other PC, enter it in the dashboard or in `agent-bridge connect`, with this address:")),
    addresses.length ? addresses : ui.notice("warn", "This PC has no address on a local network. Is it connected?"),
    h(
      "details",
      {},
      h("summary", {}, "Long code, for a PC that runs the Node broker"),
      ui.copyable(code, "the long code", "block"),
    ),
  ];
}

function invitationView() {
  const { paired } = data.network;
  // A PC that this one dialled has an address, and did not use the code.
  const guest = invitation?.known && paired.find((pc) => !pc.address && !invitation.known.has(pc.id));
  if (guest) invitation = { usedBy: guest.id };
  const user = paired.find((pc) => pc.id === invitation?.usedBy);
  if (user) return ui.notice("good", `${user.name} used the code and is now paired.`);
  if (!invitation?.code) return h("p.hint", {}, "Do this on the PC that stays put, since the other one dials it.");
  if (invitation.expiresAt <= Date.now()) return ui.notice("warn", "The code has expired. Create another.");
  return liveInvitation(invitation);
}

export function inviteCard() {
  const content = invitationView();
  const style = invitation || data.network.paired.length ? "plain" : "primary";
  const create = ui.actionButton("invite", "Create code", invite, style);
  return ui.card("Invite a PC", create, ui.actionError("invite"), content);
}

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
  const use = h("button.plain.small", { type: "button", onclick: choose, "aria-label": `Use ${pc.name}` }, "Use");
  return h("li", { key: pc.id }, h("strong", {}, pc.name), h("code", {}, address), ui.fingerprint(pc.fingerprint), use);
}

function discovered() {
  const { config, discovered, discoveryDiagnostics, paired } = data.network;
  if (!config.discovery) return h("p.hint", {}, "Turn on discovery on both PCs to pick the address from a list.");
  if (discoveryDiagnostics?.error) return ui.notice("warn", ui.prose(discoveryDiagnostics.error));
  const strangers = discovered.filter((seen) => !paired.some((pc) => pc.id === seen.id));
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
  const joined = data.network.paired.find((pc) => pc.id === linked?.id);
  return ui.card(
    "Connect with a code",
    null,
    ui.form(link, fields, ui.actionError("link")),
    joined && ui.notice("good", `Paired with ${joined.name}, fingerprint `, ui.fingerprint(joined.fingerprint), "."),
    discovered(),
  );
}
