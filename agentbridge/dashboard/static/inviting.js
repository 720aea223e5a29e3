// Making codes, and the broker's list of those that still work.

import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { isLoopback } from "./settings.js";
import { data, perform, refresh } from "./store.js";
import * as ui from "./widgets.js";

// The code that this page made last. The broker shows a code only once.
let made;

function invite() {
  return perform("invite", async () => {
    const invitation = await post("network/pair");
    // Until the broker's list has it, it would pass for one that has ended.
    await refresh();
    made = invitation;
  });
}

function ownAddresses() {
  const { addresses, config, port } = data.network;
  const hosts = ["0.0.0.0", "::"].includes(config.bind) ? addresses : [config.bind];
  return hosts.map((host) => format.address(host, port));
}

function expiry({ id, expiresAt }, text) {
  const revoke = () => perform("revoke", () => post("network/revoke", { id }));
  const left = h("span.hint", {}, `${text} expires in ${format.countdown(expiresAt)}.`);
  return h("div.offer", { key: id }, left, ui.actionButton("revoke", "Revoke", revoke, "small"));
}

function liveCode() {
  const addresses = ownAddresses().map((address) => ui.copyable(address, `the address ${address}`));
  return [
    ui.copyable(made.shortCode, "the code", "short-code"),
    expiry(made, "Waiting for the other PC. The code works once, and"),
    isLoopback(data.network.config.bind) &&
      ui.notice("warn", "Other PCs cannot reach this one. Change “Reachable from”, or create the code over there."),
    h("p", {}, ui.prose("On the other PC, enter it in the dashboard or in `agent-bridge connect`, with this address:")),
    addresses.length ? addresses : ui.notice("warn", "This PC has no address on a local network. Is it connected?"),
    h(
      "details",
      {},
      h("summary", {}, "Long code, for a PC that runs the Node broker"),
      ui.copyable(made.code, "the long code", "block"),
    ),
  ];
}

function ownCode() {
  const { invitations, paired } = data.network;
  const guest = made && paired.find((pc) => pc.invitation === made.id);
  if (guest) made = { id: made.id };
  if (guest && !guest.unlinked) return ui.notice("good", `${guest.name} used the code and is now paired.`);
  if (!made?.code) return h("p.hint", {}, "Do this on the PC that stays put, since the other one dials it.");
  if (invitations.some(({ id }) => id === made.id)) return liveCode();
  return ui.notice("warn", made.expiresAt <= Date.now() ? "The code has expired." : "The code no longer works.");
}

function refusal({ at, host, name, reason }) {
  const who = name ? `${name} at ${host}` : `A PC at ${host}`;
  return h("li", {}, h("strong", {}, who), h("span.hint", {}, " ", ui.when(at)), h("p", {}, ui.prose(reason)));
}

export function inviteCard() {
  const { invitations, paired, refused } = data.network;
  const others = invitations.filter(({ id }) => id !== made?.id);
  return ui.card(
    "Invite a PC",
    ui.actionButton("invite", "Create code", invite, made || paired.length ? "plain" : "primary"),
    ui.actionError("invite", invitations, paired.length),
    ownCode(),
    others.map((each) => expiry(each, `An unused code from ${new Date(each.createdAt).toLocaleTimeString()}`)),
    ui.actionError("revoke", invitations),
    refused.length > 0 &&
      h("details", {}, h("summary", {}, "Attempts that were turned down"), h("ul.stack", {}, refused.map(refusal))),
  );
}
