// Sends a plugin's calls to the newest fake host.

import { NAMES } from "./names.js";

/** @type {any} */
let host = null;

/**
 * Has the host's property with an interface's name, such as `smi` or `kernelLog`, answer that interface's functions.
 * @param {object} newest
 */
export function answerFrom(newest) {
  host = newest;
}

/**
 * Fails as one of the host's functions does.
 * @param {string} payload
 * @returns {never}
 */
export function fail(payload) {
  throw Object.assign(new Error(payload), { payload });
}

/** @param {string} name As in the WIT. */
export function interfaceNamed(name) {
  const property = name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(NAMES[name].map((member) => [member, redirected(property, member)]));
}

/**
 * @param {string} property
 * @param {string} member
 */
function redirected(property, member) {
  const name = `${property}.${member}`;
  return (/** @type {unknown[]} */ ...values) => {
    if (!host) throw new Error(`${name} is called with no host; top-level code has none, and a test makes a FakeHost`);
    if (!host[property]?.[member]) {
      throw new Error(`the fake host has no ${name}; try this with \`accelmon plugin test\``);
    }
    return host[property][member](...values);
  };
}
