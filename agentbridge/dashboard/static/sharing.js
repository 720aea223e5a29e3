// What paired PCs may do here: fetch files, send them, and wake agents.

import { post } from "./api.js";
import { h } from "./dom.js";
import { editing } from "./edits.js";
import { data, perform } from "./store.js";
import * as ui from "./widgets.js";

const GIB = 1024 ** 3;

const form = editing(() => {
  const { config, wake } = data.network;
  return {
    fetchRoots: config.fetchRoots.join("\n"),
    privateFolders: config.privateFolders.join("\n"),
    gibibytes: Number((config.maxTransferBytes / GIB).toPrecision(6)),
    wake: wake.enabled,
  };
});

function linesOf(text) {
  return text?.split("\n").filter((line) => line.trim());
}

function save() {
  const { fetchRoots, privateFolders, gibibytes, wake } = form.changes();
  const changes = {
    fetchRoots: linesOf(fetchRoots),
    privateFolders: linesOf(privateFolders),
    maxTransferBytes: gibibytes && Math.round(gibibytes * GIB),
    wake,
  };
  return perform("sharing", async () => {
    data.network = await post("network/configure", { ...changes, confirm: true });
    form.discard();
  });
}

function foldersField(label, name, hint) {
  const attributes = { ...ui.bound(form.draft, name), rows: 2, spellcheck: "false", placeholder: "One folder a line" };
  return ui.field(label, h("textarea", attributes), hint);
}

export function sharingCard() {
  const limit = ui.textInput(form.draft, "gibibytes", { type: "number", min: 0, step: "any" });
  return ui.card(
    "Files and agents",
    null,
    ui.form(
      save,
      foldersField("Fetch roots", "fetchRoots", "Every paired PC may list and fetch what is in these."),
      foldersField("Private folders", "privateFolders", "Nothing in these is ever sent or fetched."),
      ui.field("Largest transfer, in GiB", limit),
      form.checkbox("Wake idle agents", "wake", "New mail starts a turn in a session that is waiting for you."),
      ui.actionError("sharing", form.changes(), data.network.config),
      form.buttons("sharing"),
    ),
  );
}
