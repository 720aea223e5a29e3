// What the page knows about the broker, and the actions in progress.

import { get } from "./api.js";

const REFRESH_MS = 1000;

/** The latest answer under each name. It outlasts a failure, so an outage does not empty the page. */
export const data = {};
/** Why the latest request under each name failed, if it did. */
export const failures = {};

const actions = new Map();
const paths = new Map();
const pending = new Map();
let page;

/** `sources()` maps names to the API paths that are wanted now, and `render()` draws the page. */
export function run(sources, render) {
  page = { sources, render };
  document.addEventListener("visibilitychange", poll);
  setInterval(poll, REFRESH_MS);
  refresh();
}

/** A command line that reaches this broker, whichever home it has. */
export function command(words) {
  return `agent-bridge ${words}${data.status?.homeOption ?? ""}`;
}

/** An answer is never drawn once its path is no longer the one that is wanted. */
export function redraw() {
  for (const [name, path] of Object.entries(page.sources())) if (paths.get(name) !== path) load([name, path]);
  page.render();
}

/** Ask for everything anew, and disregard the answers that are still on their way. */
export function refresh() {
  const loaded = Promise.all(Object.entries(page.sources()).map(load));
  redraw();
  return loaded;
}

/** Each source goes at its own pace, so that a slow one holds up no other. */
function poll() {
  for (const [name, path] of Object.entries(page.sources())) if (!pending.has(name)) load([name, path]);
}

async function load([name, path]) {
  if (paths.get(name) !== path) data[name] = failures[name] = undefined;
  paths.set(name, path);
  const request = get(path);
  pending.set(name, request);
  const [outcome] = await Promise.allSettled([request]);
  if (pending.get(name) !== request) return;
  pending.delete(name);
  failures[name] = outcome.reason;
  data[name] = outcome.value ?? data[name];
  redraw();
}

export function isBusy(name) {
  return actions.get(name)?.busy ?? false;
}

/** Why the latest action of that name failed. It is forgotten once any of its possible `causes` changes. */
export function errorOf(name, causes) {
  const action = actions.get(name);
  if (!action?.error) return undefined;
  const circumstances = JSON.stringify([causes, failures.status?.status]);
  action.circumstances ??= circumstances;
  if (action.circumstances === circumstances) return action.error;
  actions.delete(name);
}

/** Do `work` unless an action of that name is under way, and then show what came of it. */
export async function perform(name, work) {
  if (isBusy(name)) return;
  actions.set(name, { busy: true });
  redraw();
  const [outcome] = await Promise.allSettled([work()]);
  await refresh();
  actions.set(name, { error: outcome.reason?.message });
  redraw();
}
