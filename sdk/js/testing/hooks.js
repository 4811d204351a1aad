// Node's module hooks. They make a module for each of the host's interfaces, whose functions ask the fake host.

import { NAMES } from "./names.js";

const PREFIX = "accelmon:plugin/";
const DISPATCH = import.meta.url.replace(/hooks\.js$/, "dispatch.js");

/**
 * @param {string} specifier
 * @param {unknown} context
 * @param {Function} next
 */
export function resolve(specifier, context, next) {
  if (!specifier.startsWith(PREFIX)) return next(specifier, context);
  // An import may name a version.
  return { url: specifier.replace(/@.*/, ""), shortCircuit: true };
}

/**
 * @param {string} url
 * @param {unknown} context
 * @param {Function} next
 */
export function load(url, context, next) {
  if (!url.startsWith(PREFIX)) return next(url, context);
  const name = url.slice(PREFIX.length);
  if (!Object.hasOwn(NAMES, name)) throw new Error(`the host has no interface ${name}`);
  const members = `{ ${NAMES[name].join(", ")} }`;
  const source = `
    import { interfaceNamed } from ${JSON.stringify(DISPATCH)};
    export const ${members} = interfaceNamed("${name}");
    export default ${members};`;
  return { format: "module", source, shortCircuit: true };
}
