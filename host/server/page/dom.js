// Builds and updates elements. Strings only ever become text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** Control characters other than line breaks, and those that reorder text. */
const UNPRINTABLE = /(?!\n)[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} name A tag, then any classes: `span.badge.warn`.
 * @param {Child[]} children
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...nodes(children));
  return made;
}

/**
 * @template {Element} T
 * @param {T} target
 * @param {Record<string, string>} attributes
 */
export function withAttributes(target, attributes) {
  Object.entries(attributes).forEach(([name, value]) => target.setAttribute(name, value));
  return target;
}

/**
 * @param {string} tone
 * @param {string} text
 */
export const badge = (tone, text = tone) => element(`span.badge.${tone}`, text);

/** @param {[string, Child][]} pairs */
export const terms = (pairs) => pairs.map(([name, value]) => element("div", element("dt", name), element("dd", value)));

/**
 * Changes only what differs, so that selections, focus and opened details outlive an update.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, position) => {
    const present = parent.childNodes[position];
    if (!present) {
      parent.append(node);
    } else if (present instanceof Element && node instanceof Element && present.tagName === node.tagName) {
      copyAttributes(node, present);
      show(present, ...node.childNodes);
    } else if (!present.isEqualNode(node)) {
      present.replaceWith(node);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {Element} from
 * @param {Element} to
 */
function copyAttributes(from, to) {
  for (const name of new Set([...from.getAttributeNames(), ...to.getAttributeNames()])) {
    const value = from.getAttribute(name);
    if (name === "open" || value === to.getAttribute(name)) continue;
    if (value === null) to.removeAttribute(name);
    else to.setAttribute(name, value);
  }
}

/** @param {Child[]} children */
function nodes(children) {
  const spell = (/** @type {string} */ character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child.replace(UNPRINTABLE, spell)) : child;
  });
}
