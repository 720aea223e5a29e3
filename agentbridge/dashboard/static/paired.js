// The paired PCs, and who is online on each.

import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { data, perform, redraw } from "./store.js";
import * as ui from "./widgets.js";

// The address being typed for each PC that has moved, by its id.
const moves = new Map();

function check(pc) {
  return perform(`check ${pc.id}`, () => post("network/verify", { id: pc.id }));
}

async function unlink(pc) {
  const there = pc.connected ? "" : " It is not connected, so unlink there too, to erase the other copy.";
  const question = {
    title: `Unlink ${pc.name}?`,
    text: `Its key is erased here, and mail queued for it fails.${there}`,
    yes: "Unlink",
  };
  if (!pc.unlinked && !(await ui.ask(question))) return;
  await perform(`unlink ${pc.id}`, () => post("network/unlink", { id: pc.id }));
}

function startMove(pc, address) {
  moves.set(pc.id, { address });
  redraw();
  ui.focus(`address-${pc.id}`);
}

function moveForm(pc) {
  const move = moves.get(pc.id);
  const name = `relink ${pc.id}`;
  function close() {
    moves.delete(pc.id);
    redraw();
  }
  const relink = () => perform(name, () => post("network/relink", { id: pc.id, ...move }).then(close));
  return ui.form(
    relink,
    h(
      "div.row",
      {},
      ui.field("New address", ui.textInput(move, "address", { id: `address-${pc.id}` })),
      ui.actionButton(name, "Relink", undefined, "primary"),
      ui.button("Cancel", close),
    ),
    h("p.hint", {}, `It is saved only if the PC there proves that it is ${pc.name}.`),
    ui.actionError(name, move, pc.connected),
  );
}

function heardElsewhere(pc) {
  return h(
    "div.notice.warn.offer",
    {},
    h("span", {}, ui.badge("warn", "Unverified"), ` A PC that claims to be ${pc.name} is at ${pc.heardAt}.`),
    ui.button("Use this address…", () => startMove(pc, pc.heardAt)),
  );
}

function peerRow(peer) {
  return h(
    "li",
    { key: peer.id },
    h("span.name", {}, peer.name),
    h("span.hint", {}, format.doing(peer)),
    h("code.hint", {}, peer.cwd),
  );
}

function online(pc) {
  const peers = data.peers.peers.filter((peer) => peer.host === pc.name);
  if (!peers.length) return h("p.hint", {}, "Nobody is online there.");
  return h("ul.peers", { "aria-label": `Online on ${pc.name}` }, peers.map(peerRow));
}

function trouble({ duplicate, unlinked, lastError = "" }) {
  if (duplicate) return ui.notice("bad", h("strong", {}, "Duplicate identity. "), ui.prose(lastError));
  if (unlinked) return ui.notice("warn", ui.prose(lastError));
  return lastError && h("p.hint", {}, "Last error: ", ui.prose(lastError));
}

function standing({ connected, unlinked }) {
  if (unlinked) return ui.badge("warn", "Unlinked");
  return connected ? ui.badge("good", "Connected") : ui.badge("plain", "Disconnected");
}

function pairedRow(pc) {
  const { connected, health, unlinked } = pc;
  const canMove = pc.address && !unlinked && data.network.identity;
  const heading = h(
    "header",
    {},
    h("h3", {}, pc.name),
    standing(pc),
    h(
      "div.buttons",
      {},
      connected && ui.actionButton(`check ${pc.id}`, "Check", () => check(pc)),
      canMove && ui.button("Change address…", () => startMove(pc, pc.address)),
      ui.actionButton(`unlink ${pc.id}`, unlinked ? "Remove" : "Unlink…", () => unlink(pc)),
    ),
  );
  return h(
    "li.stack",
    { key: pc.id },
    heading,
    ui.facts(
      ["Address", !unlinked && (pc.address ? h("code", {}, pc.address) : "It dials this PC")],
      ["Fingerprint", ui.fingerprint(pc.fingerprint)],
      ["Round trip", connected && health && [`${+health.roundTripMs.toFixed(1)} ms, `, ui.when(health.lastVerifiedAt)]],
      ["Last connected", !connected && pc.lastConnectedAt && ui.when(pc.lastConnectedAt)],
    ),
    trouble(pc),
    canMove && (moves.has(pc.id) ? moveForm(pc) : pc.heardAt && heardElsewhere(pc)),
    connected && [ui.actionError(`check ${pc.id}`, health, pc.lastConnectedAt), online(pc)],
    ui.actionError(`unlink ${pc.id}`),
  );
}

export function pairedCard() {
  const { config, paired } = data.network;
  const nothing = config.enabled
    ? ui.empty("No paired PCs yet", "Create a code on one PC and enter it on the other.")
    : ui.empty("Networking is off", "Turn it on to pair another PC. Agents on this one can talk without it.");
  return ui.card("Paired PCs", null, paired.length ? h("ul.rows", {}, paired.map(pairedRow)) : nothing);
}
