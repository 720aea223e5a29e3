// A form's unsaved changes to the settings. Fields that are untouched follow changes made with the command.

import { h } from "./dom.js";
import { redraw } from "./store.js";
import * as ui from "./widgets.js";

/** `saved()` gives each field's value as the form shows it. */
export function editing(saved) {
  let edits = {};
  const draft = new Proxy(
    {},
    {
      get: (_, name) => edits[name] ?? saved()[name],
      set: (_, name, value) => Reflect.set(edits, name, value),
    },
  );

  function changes() {
    const differs = ([name]) => String(draft[name]) !== String(saved()[name]);
    return Object.fromEntries(Object.entries(edits).filter(differs));
  }

  function discard() {
    edits = {};
    redraw();
  }

  function checkbox(label, name, hint) {
    function onchange({ target }) {
      draft[name] = target.checked;
      redraw();
    }
    const box = h("input", { type: "checkbox", checked: draft[name], onchange });
    return h("div.field", {}, h("label.check", {}, box, label), h("p.hint", {}, hint));
  }

  /** Without `label` there is nothing to submit until a field changes. */
  function buttons(action, label) {
    const changed = Object.keys(changes()).length > 0;
    const submit = ui.actionButton(action, label || "Save", undefined, "primary");
    return (label || changed) && h("div.buttons", {}, submit, changed && ui.button("Discard", discard));
  }

  return { draft, changes, discard, checkbox, buttons };
}
