// What the three kinds share: the description, the config, and the way that errors reach the host.

import { connectConsole } from "./console.js";
import { reseedRandom } from "./random.js";

/**
 * @template Config
 * @typedef {object} Plugin
 * @property {string} summary
 * @property {string} [version]
 * @property {string[]} [grants]
 * @property {string[]} [paths]
 * @property {Config} [config] Every config key, with its default.
 * @property {(config: Config) => void} [start] Runs first in every instance. An error keeps the plugin from loading.
 */

/** An expected failure. The operator sees its message with no stack. */
export class PluginError extends Error {}

/**
 * Starts an instance, and returns its config and what it says of itself.
 * @template Config
 * @param {Plugin<Config>} plugin
 * @param {string} json
 */
export function start(plugin, json) {
  connectConsole();
  reseedRandom();
  const defaults = new Map(Object.entries(plugin.config ?? {}));
  const settings = JSON.parse(json);
  for (const [key, value] of Object.entries(settings)) {
    if (!defaults.has(key)) {
      throw new PluginError(`[config]: unknown key ${key}; the keys are: ${[...defaults.keys()].join(", ") || "none"}`);
    }
    const fallback = defaults.get(key);
    if (fallback != null && kindOf(value) !== kindOf(fallback)) {
      throw new PluginError(`[config]: ${key} must be a ${kindOf(fallback)}`);
    }
  }
  const config = /** @type {Config} */ ({ ...plugin.config, ...settings });
  plugin.start?.(config);
  const { version = "0.1.0", summary, grants = [], paths = [] } = plugin;
  return { config, about: { version, summary, grants, paths } };
}

/** @param {unknown} value */
function kindOf(value) {
  if (Array.isArray(value)) return "list";
  return typeof value === "object" ? "table" : typeof value;
}

/**
 * Adds the stack to an error, since the host would get only its message.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} call
 * @returns {(...values: Arguments) => Result}
 */
export function reported(call) {
  return (...values) => {
    try {
      return call(...values);
    } catch (error) {
      if (error instanceof PluginError) throw error.message;
      const frames = error instanceof Error ? (error.stack ?? "").split("\n") : [];
      const own = frames.filter((frame) => frame && !frame.includes("/sdk/") && !frame.endsWith("(native)"));
      throw [String(error), ...own.map((frame) => `  ${frame.trim()}`)].join("\n");
    }
  };
}
