// The paired PCs, and who is online on each.

import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { data, perform } from "./store.js";
import * as ui from "./widgets.js";

function check(pc) {
  return perform(`check ${pc.id}`, () => post("network/verify", { id: pc.id }));
}

async function unlink(pc) {
  const agreed = await ui.ask({
    title: `Unlink ${pc.name}?`,
    text: "Its key is erased here, and mail queued for it fails. Unlink on that PC too, to erase the other copy.",
    yes: "Unlink",
  });
  if (agreed) await perform(`unlink ${pc.id}`, () => post("network/unlink", { id: pc.id }));
}

async function relink(pc, address) {
  const agreed = await ui.ask({
    title: `Try ${pc.name} at ${address}?`,
    text: "Anybody on the network can announce that name. The address is saved only if the PC there proves the key.",
    yes: "Relink",
    style: "primary",
  });
  if (agreed) await perform(`relink ${pc.id}`, () => post("network/relink", { id: pc.id, address }));
}

function relinkOffer(pc) {
  const seen = data.network.discovered.find(({ id }) => id === pc.id);
  const address = seen && format.address(seen.host, seen.port);
  if (pc.connected || !pc.address || !seen || address === pc.address) return null;
  return [
    h(
      "div.notice.warn.offer",
      {},
      h("span", {}, ui.badge("warn", "Unverified"), ` A PC that claims to be ${pc.name} is at ${address}.`),
      ui.actionButton(`relink ${pc.id}`, "Relink…", () => relink(pc, address)),
    ),
    ui.actionError(`relink ${pc.id}`),
  ];
}

function peerRow(peer) {
  return h(
    "li",
    { key: peer.id },
    h("span.name", {}, peer.name),
    h("span.hint", {}, [peer.agent !== "other" && peer.agent, peer.activity].filter(Boolean).join(" · ")),
    h("code.hint", {}, peer.cwd),
  );
}

function online(pc) {
  const peers = data.peers.peers.filter((peer) => peer.host === pc.name);
  if (!peers.length) return h("p.hint", {}, "Nobody is online there.");
  return h("ul.peers", { "aria-label": `Online on ${pc.name}` }, peers.map(peerRow));
}

function trouble({ duplicate, lastError = "" }) {
  if (duplicate) return ui.notice("bad", h("strong", {}, "Duplicate identity. "), ui.prose(lastError));
  return lastError && h("p.hint", {}, "Last error: ", ui.prose(lastError));
}

function pairedRow(pc) {
  const { connected, health } = pc;
  const heading = h(
    "header",
    {},
    h("h3", {}, pc.name),
    connected ? ui.badge("good", "Connected") : ui.badge("plain", "Disconnected"),
    h(
      "div.buttons",
      {},
      connected && ui.actionButton(`check ${pc.id}`, "Check", () => check(pc)),
      ui.actionButton(`unlink ${pc.id}`, "Unlink…", () => unlink(pc)),
    ),
  );
  return h(
    "li.stack",
    { key: pc.id },
    heading,
    ui.facts(
      ["Address", pc.address ? h("code", {}, pc.address) : "It dials this PC"],
      ["Fingerprint", ui.fingerprint(pc.fingerprint)],
      ["Round trip", connected && health && [`${+health.roundTripMs.toFixed(1)} ms, `, ui.when(health.lastVerifiedAt)]],
      ["Last connected", !connected && pc.lastConnectedAt && ui.when(pc.lastConnectedAt)],
    ),
    trouble(pc),
    relinkOffer(pc),
    connected && [ui.actionError(`check ${pc.id}`), online(pc)],
    ui.actionError(`unlink ${pc.id}`),
  );
}

export function pairedCard() {
  const { enabled, paired } = data.network;
  const nothing = enabled
    ? ui.empty("No paired PCs yet", "Create a code on one PC and enter it on the other.")
    : ui.empty("Networking is off", "Turn it on to pair another PC. Agents on this one can talk without it.");
  return ui.card("Paired PCs", null, paired.length ? h("ul.rows", {}, paired.map(pairedRow)) : nothing);
}
