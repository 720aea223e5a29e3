// This PC's name, and how it is reached.

import { post } from "./api.js";
import { h } from "./dom.js";
import { editing } from "./edits.js";
import { data, perform, redraw } from "./store.js";
import * as ui from "./widgets.js";

const ANOTHER = "another";
const NAMED_ADDRESSES = { "127.0.0.1": "This PC only", "0.0.0.0": "Every network" };

const form = editing(() => ({ ...data.network.config, typingAddress: false }));
const { draft } = form;

export function isLoopback(bind) {
  return bind.startsWith("127.") || bind === "::1";
}

function pinnedName() {
  const { identity, config, paired } = data.network;
  return identity?.name === config.name && paired.some((pc) => !pc.unlinked) && identity.name;
}

function save() {
  const { typingAddress, ...changes } = { ...form.changes(), enabled: true };
  if ("port" in changes) changes.port = Number(changes.port);
  return perform("settings", async () => {
    const { warning } = await post("network/review", changes);
    if (warning && !(await ui.ask({ title: "Save these settings?", text: warning, yes: "Save" }))) return;
    data.network = await post("network/configure", { ...changes, confirm: true });
    form.discard();
  });
}

async function turnOff() {
  const question = {
    title: "Turn networking off?",
    text: "Links to other PCs close and transfers pause until you turn it on again. Pairings are kept.",
    yes: "Turn off",
  };
  if (data.network.paired.length && !(await ui.ask(question))) return;
  await perform("settings", () => post("network/configure", { enabled: false, confirm: true }));
}

function nameField() {
  const pinned = pinnedName();
  // A name that was typed before the pairing can no longer be saved.
  if (pinned) draft.name = undefined;
  const input = ui.textInput(draft, "name", { maxlength: 64, readonly: Boolean(pinned) });
  return ui.field("Name", input, pinned ? "Paired PCs know it by this name." : "Agents elsewhere write to name/agent.");
}

function bindField() {
  const known = new Set([...Object.keys(NAMED_ADDRESSES), ...data.network.addresses, data.network.config.bind]);
  const option = (ip) => h("option", { value: ip }, ip in NAMED_ADDRESSES ? `${NAMED_ADDRESSES[ip]} (${ip})` : ip);
  function onchange({ target }) {
    draft.typingAddress = target.value === ANOTHER;
    draft.bind = draft.typingAddress ? "" : target.value;
    redraw();
  }
  const select = h(
    "select",
    { value: draft.typingAddress ? ANOTHER : draft.bind, onchange },
    [...known].map(option),
    h("option", { value: ANOTHER }, "Another address…"),
  );
  const hint = isLoopback(draft.bind) && "Other PCs cannot dial this one, but it can dial them.";
  const typed = ui.textInput(draft, "bind", { placeholder: "100.64.0.7" });
  return [ui.field("Reachable from", select, hint), draft.typingAddress && ui.field("IP address to listen on", typed)];
}

export function settingsCard() {
  const { enabled, config, identity, port } = data.network;
  return ui.card(
    "This PC",
    config.enabled && ui.actionButton("settings", "Turn off", turnOff),
    ui.form(
      save,
      nameField(),
      bindField(),
      ui.field("Port", ui.textInput(draft, "port", { type: "number", min: 0, max: 65535 })),
      form.checkbox("Discovery", "discovery", "Announce this PC's name on the local network, and list the others."),
      draft.discovery &&
        form.checkbox("Follow moves", "followMoves", "Find a paired PC at its new address, once it proves the key."),
      ui.actionError("settings", form.changes(), config, enabled),
      form.buttons("settings", !enabled && (config.enabled ? "Try again" : "Turn on")),
    ),
    identity && ui.facts(["Listening on port", port], ["Fingerprint", ui.fingerprint(identity.fingerprint)]),
  );
}
