// The pieces that views share.

import { h, patch } from "./dom.js";
import * as format from "./format.js";
import { errorOf, isBusy, redraw } from "./store.js";

const COPIED_MS = 2000;
let copied;

export function card(title, control, ...content) {
  return h("section.card", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title), control), content);
}

/** `tone` is good, warn, bad, info or plain. */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, {}, text);
}

export function notice(tone, ...content) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, content);
}

export function empty(title, text) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, prose(text)));
}

/** The broker's sentences put commands in backticks. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** The error shows until one of `causes` changes. */
export function actionError(name, ...causes) {
  const error = errorOf(name, causes);
  return error && notice("bad", prose(error));
}

export function button(label, onclick, style = "plain") {
  return h(`button.${style}`, { type: "button", onclick }, label);
}

/** Without `onclick` it submits its form. While busy it is not `disabled`, which would drop the keyboard's focus. */
export function actionButton(name, label, onclick, style = "plain") {
  const busy = isBusy(name) && "true";
  return h(`button.${style}`, { type: onclick ? "button" : "submit", onclick, "aria-disabled": busy }, label);
}

function copyButton(text, what) {
  async function onclick({ currentTarget }) {
    try {
      await navigator.clipboard.writeText(text);
      copied = { text, label: "Copied" };
    } catch {
      getSelection().selectAllChildren(currentTarget.previousElementSibling);
      copied = { text, label: "Selected" };
    }
    copied.until = Date.now() + COPIED_MS;
    redraw();
  }
  const label = copied?.text === text && Date.now() < copied.until ? copied.label : "Copy";
  return h("button.small", { type: "button", onclick, "aria-label": `${label} ${what}` }, label);
}

export function copyable(text, what, style = "line") {
  return h(`div.copyable.${style}`, {}, h("code", {}, text), copyButton(text, what));
}

export function form(submit, ...content) {
  function onsubmit(event) {
    event.preventDefault();
    submit();
  }
  return h("form.stack", { onsubmit, autocomplete: "off" }, content);
}

export function field(label, control, hint) {
  return h("div.field", {}, h("label", {}, h("span", {}, label), control), hint && h("p.hint", {}, hint));
}

/** Attributes that keep a control in step with `model[name]`. */
export function bound(model, name) {
  function oninput({ target }) {
    model[name] = target.value;
    redraw();
  }
  return { value: String(model[name]), oninput };
}

export function textInput(model, name, attributes) {
  return h("input", { ...bound(model, name), required: true, spellcheck: "false", ...attributes });
}

export function when(time) {
  return h("time", { title: new Date(time).toLocaleString() }, format.ago(time));
}

export function fingerprint(hex) {
  return h("code", { title: hex }, format.fingerprint(hex));
}

/** `pairs` are `[term, value]`. Those without a value are left out. */
export function facts(...pairs) {
  const rows = pairs.map(([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value)));
  return h("dl.facts", {}, rows);
}

export function focus(id) {
  document.getElementById(id)?.focus();
}

/** Resolve to whether the person agrees. The focus starts on the answer that changes nothing. */
export function ask({ title, text, yes, no = "Cancel", style = "danger" }) {
  const dialog = document.getElementById("question");
  const answers = [button(no, () => dialog.close("no")), button(yes, () => dialog.close("yes"), style)];
  patch(dialog, [h("h2", { id: "question-title" }, title), h("p", {}, prose(text)), h("div.buttons", {}, answers)]);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
