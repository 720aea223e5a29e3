// This PC's network settings.

import { post } from "./api.js";
import { h } from "./dom.js";
import { data, perform, redraw } from "./store.js";
import { actionButton, actionError, ask, button, card, facts, field, fingerprint, form, textInput } from "./widgets.js";

const ANOTHER = "another";

// Only what the person has changed, so that the other fields follow changes made with the command.
let edits = {};
let typingAddress = false;

export function isLoopback(bind) {
  return bind.startsWith("127.") || bind === "::1";
}

const draft = new Proxy(
  {},
  {
    get: (_, name) => edits[name] ?? data.network.config[name],
    set: (_, name, value) => Reflect.set(edits, name, value),
  },
);

function discard() {
  edits = {};
  typingAddress = false;
  redraw();
}

function save() {
  const changes = { ...edits, ...("port" in edits && { port: Number(edits.port) }) };
  return perform("settings", async () => {
    data.network = await post("network/configure", { ...changes, enabled: true, confirm: true });
    discard();
  });
}

async function turnOff() {
  const question = {
    title: "Turn networking off?",
    text: "Links to other PCs close and transfers pause until you turn it on again. Pairings are kept.",
    yes: "Turn off",
  };
  if (data.network.paired.some((pc) => pc.connected) && !(await ask(question))) return;
  await perform("settings", () => post("network/configure", { enabled: false, confirm: true }));
}

function bindField() {
  const named = { "127.0.0.1": "This PC only", "0.0.0.0": "Every network" };
  const known = new Set([...Object.keys(named), ...data.network.addresses, data.network.config.bind]);
  const options = [...known].map((ip) => h("option", { value: ip }, named[ip] ? `${named[ip]} (${ip})` : ip));
  function onchange({ target }) {
    typingAddress = target.value === ANOTHER;
    draft.bind = typingAddress ? "" : target.value;
    redraw();
  }
  const select = h(
    "select",
    { value: typingAddress ? ANOTHER : draft.bind, onchange },
    options,
    h("option", { value: ANOTHER }, "Another address…"),
  );
  return [
    field("Reachable from", select, isLoopback(draft.bind) && "Other PCs cannot dial this one, but it can dial them."),
    typingAddress && field("IP address to listen on", textInput(draft, "bind", { placeholder: "100.64.0.7" })),
  ];
}

function discoveryField() {
  function onchange({ target }) {
    draft.discovery = target.checked;
    redraw();
  }
  const box = h("input", { type: "checkbox", checked: draft.discovery, onchange });
  const hint = h("p.hint", {}, "Announce this PC's name on the local network, and list the others.");
  return h("div.field", {}, h("label.check", {}, box, "Discovery"), hint);
}

function buttons() {
  const { enabled, config } = data.network;
  const changed = Object.entries(edits).some(([name, value]) => String(value) !== String(config[name]));
  const submit = enabled ? changed && "Save" : config.enabled ? "Try again" : "Turn on";
  return h(
    "div.buttons",
    {},
    submit && actionButton("settings", submit, undefined, "primary"),
    changed && button("Discard", discard),
    config.enabled && actionButton("settings", "Turn off", turnOff),
  );
}

export function settingsCard() {
  const { enabled, identity, paired, port } = data.network;
  const pinned = enabled && paired.length > 0;
  const name = textInput(draft, "name", { maxlength: 64, readonly: pinned });
  return card(
    "This PC",
    null,
    form(
      save,
      field("Name", name, pinned ? "Paired PCs know it by this name." : "Agents elsewhere write to name/agent."),
      bindField(),
      field("Port", textInput(draft, "port", { type: "number", min: 0, max: 65535 })),
      discoveryField(),
      actionError("settings"),
      buttons(),
    ),
    identity && facts(["Listening on port", port], ["Fingerprint", fingerprint(identity.fingerprint)]),
  );
}
