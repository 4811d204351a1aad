// QuickJS has no console. This one writes to the host's log.

import { write } from "accelmon:plugin/log";

/**
 * A module's top level runs at build time, when there is no host, so its lines wait here.
 * @type {Parameters<typeof write>[] | null}
 */
let early = [];

export function connectConsole() {
  early?.forEach((line) => write(...line));
  early = null;
}

/** @param {unknown} value */
function show(value) {
  if (typeof value !== "object" || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value);
  } catch {
    return String(value);
  }
}

/**
 * @param {Parameters<typeof write>[0]} level
 * @returns {(...values: unknown[]) => void}
 */
function writer(level) {
  return (...values) => {
    const message = values.map(show).join(" ").toWellFormed();
    if (early) early.push([level, message]);
    else write(level, message);
  };
}

const debug = writer("debug");
const info = writer("info");
const warn = writer("warn");
const error = writer("error");
// Under a unit test there is one already, which the test itself needs.
globalThis.console ??= { debug, log: info, info, warn, error };
