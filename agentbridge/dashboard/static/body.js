// The text of a message. Fenced code gets a fixed-width font, and nothing else is interpreted.

import { h } from "./dom.js";
import * as format from "./format.js";
import { redraw } from "./store.js";
import * as ui from "./widgets.js";

const FOLDED_CHARACTERS = 4000;
const FENCE = /^\s*(`{3,}(?!.*`)|~{3,})(.*)$/;

const unfolded = new Set();

/** Runs of lines, as `{lines, fence?, label?}`. A fence that is never closed runs to the end. */
function blocksOf(text) {
  const blocks = [{ lines: [] }];
  for (const line of text.split(/\r?\n/)) {
    const { fence, lines } = blocks.at(-1);
    const [, mark, label] = FENCE.exec(line.slice(0, 200)) ?? [];
    if (!mark || line.length > 200) lines.push(line);
    else if (!fence) blocks.push({ lines: [], fence: mark, label: label.trim() });
    else if (mark.startsWith(fence) && !label.trim()) blocks.push({ lines: [] });
    else lines.push(line);
  }
  return blocks;
}

function blockView({ lines, fence, label }) {
  const text = lines.join("\n");
  if (fence) return h("div.fence", {}, label && h("p.hint", {}, label), h("pre", {}, h("code", {}, text)));
  return text.trim() && h("p.body", {}, text);
}

export function bodyView({ id, body }) {
  const folded = body.length > FOLDED_CHARACTERS && !unfolded.has(id);
  function unfold() {
    unfolded.add(id);
    redraw();
  }
  return [
    blocksOf(folded ? `${body.slice(0, FOLDED_CHARACTERS)}…` : body).map(blockView),
    folded && h("div.buttons", {}, ui.button(`Show all ${format.count(body.length, "character")}`, unfold, "small")),
  ];
}
