// Where the person is, kept in the URL as `#tab?name=value`, so that it survives a reload and Back works.

import { refresh } from "./store.js";

export function currentRoute() {
  const [, tab, query] = /^#?([^?]*)(.*)$/.exec(location.hash);
  return { ...Object.fromEntries(new URLSearchParams(query)), tab };
}

/** `path` with those of `values` that are set. */
export function withQuery(path, values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

/** Change some parts of the route. One that is `undefined` goes. The page is drawn before this returns. */
export function go(changes) {
  const { tab, ...values } = { ...currentRoute(), ...changes };
  const hash = withQuery(`#${tab}`, values);
  if (hash !== location.hash) history.pushState(null, "", hash);
  refresh();
}
