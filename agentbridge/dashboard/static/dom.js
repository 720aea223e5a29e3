// Views describe the page with `h`, and `patch` changes only what differs. So focus, selection, scrolling and typing
// survive each refresh. Strings only ever become text nodes.

const LIVE_PROPERTIES = ["value", "checked"];
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;
const described = new WeakMap();

/** `selector` is `tag.class.class`. An attribute named `key` identifies an item of a list that can change order. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key = "", ...rest } = attributes ?? {};
  if (classes.length) rest.class = classes.join(" ");
  return { tag, key, attributes: rest, children };
}

export function patch(parent, children) {
  const existing = new Map([...parent.childNodes].map((node) => [described.get(node)?.slot, node]));
  const wanted = slotted(children, "");
  const slots = new Set(wanted.map(({ slot }) => slot));
  // Remove first: moving a node that stays would take the focus from it.
  for (const [slot, node] of existing) if (!slots.has(slot)) node.remove();
  let next = parent.firstChild;
  for (const view of wanted) {
    const node = existing.get(view.slot) ?? (view.tag ? document.createElement(view.tag) : new Text());
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (view.tag) update(node, view);
    else if (node.data !== view.text) node.data = view.text;
    described.set(node, view);
  }
}

/** Absent children keep their place in the count, so one that appears does not displace those after it. */
function slotted(children, prefix) {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return slotted(child, `${prefix}${index}.`);
    if (!child && child !== 0) return [];
    if (child.tag) return { ...child, slot: `${prefix}${child.key ? `#${child.key}` : index} ${child.tag}` };
    return { slot: `${prefix}${index}`, text: String(child).replace(REORDERING, spellOut) };
  });
}

/** A bidirectional override could make a name or a path read as another. */
function spellOut(character) {
  return `\\u${character.charCodeAt(0).toString(16)}`;
}

function update(element, { attributes, children }) {
  const before = described.get(element)?.attributes ?? {};
  patch(element, children);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name.startsWith("on")) element[name] = value;
    else if (LIVE_PROPERTIES.includes(name) && element.tagName !== "PROGRESS") {
      if (element[name] !== value) element[name] = value;
    } else if (value === before[name]) continue;
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}
