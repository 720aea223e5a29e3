// What `console` has written and the broker does not have yet. It lasts as long as the browser's tab.

import { post } from "./api.js";
import { perform } from "./store.js";

const ITEM = "drafts";

const saved = JSON.parse(sessionStorage.getItem(ITEM)) ?? { drafts: [], unanswered: [] };
const drafts = new Map(saved.drafts);

/** Messages that were sent and have no answer, by id. The broker takes an id once, so trying again is safe. */
export const unanswered = new Map(saved.unanswered);
/** The broker's answer to each message that was sent from this page, by id. */
export const answers = new Map();

export function saveDrafts() {
  const begun = [...drafts].filter(([, draft]) => draft.body);
  try {
    sessionStorage.setItem(ITEM, JSON.stringify({ drafts: begun, unanswered: [...unanswered] }));
  } catch {
    // Megabytes of pasted text do not fit, and the broker says why it takes none of them.
  }
}

/** The draft of the conversation that is open, or of a new one for "". Others are kept only if they have text. */
export function openDraft(conversationId) {
  for (const [id, draft] of drafts) if (id !== conversationId && !draft.body) drafts.delete(id);
  if (!drafts.has(conversationId)) drafts.set(conversationId, { to: undefined, body: "" });
  return drafts.get(conversationId);
}

export function forget(id) {
  if (unanswered.delete(id)) saveDrafts();
}

export function send(message) {
  const { id, to, body, conversationId } = message;
  unanswered.set(id, message);
  saveDrafts();
  return perform(`send ${id}`, async () => {
    try {
      answers.set(id, await post("mail/send", message));
      forget(id);
    } catch (error) {
      if (!error.status) return;
      message.refusal = error.message;
      const draft = drafts.get(conversationId);
      // After a fault of the broker's it may be stored all the same, so it keeps its id.
      if (error.status >= 500 || draft?.to?.trim() !== to || draft.body) return saveDrafts();
      Object.assign(draft, { body, refusal: error.message });
      unanswered.delete(id);
      saveDrafts();
    }
  });
}
