// What the page knows about the broker, and the actions in progress.

import { get } from "./api.js";

const REFRESH_MS = 1000;

/** The latest answer under each name. It outlasts a failure, so an outage does not empty the page. */
export const data = {};
/** Why the latest request under each name failed, if it did. */
export const failures = {};

const actions = new Map();
const answeredRound = {};
let round = 0;
let page;

/** `sources()` maps names to the API paths that are wanted now, and `render()` draws the page. */
export function run(sources, render) {
  page = { sources, render };
  document.addEventListener("visibilitychange", refresh);
  poll();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, REFRESH_MS);
  }
}

export function redraw() {
  page.render();
}

export async function refresh() {
  const mine = ++round;
  const sources = Object.entries(page.sources());
  const outcomes = await Promise.allSettled(sources.map(([, path]) => get(path)));
  sources.forEach(([name], index) => {
    // A slow answer from before an action must not undo what a later one showed.
    if (answeredRound[name] > mine) return;
    answeredRound[name] = mine;
    failures[name] = outcomes[index].reason;
    data[name] = outcomes[index].value ?? data[name];
  });
  redraw();
}

/** `{busy, error}` for the latest action of that name. */
export function action(name) {
  return actions.get(name) ?? {};
}

/** Do `work` unless an action of that name is under way, and then show what came of it. */
export async function perform(name, work) {
  if (action(name).busy) return;
  actions.set(name, { busy: true });
  redraw();
  const [outcome] = await Promise.allSettled([work()]);
  await refresh();
  actions.set(name, { error: outcome.reason?.message });
  redraw();
}
