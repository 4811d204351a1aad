// What the three kinds share: the description, the config, and the way that errors reach the host.

import { problemWithConfig } from "./config.js";
import { connectConsole } from "./console.js";
import { reseedRandom } from "./random.js";
import { orElse, record, string, strings } from "./shapes.js";

/**
 * @template Config
 * @typedef {object} Plugin
 * @property {string} summary
 * @property {string} [version]
 * @property {string[]} [grants]
 * @property {string[]} [paths]
 * @property {Config} [config] Every config key, with its default.
 * @property {{ [Key in keyof NoInfer<Config>]?: import("./config.js").Type }} [configTypes] For keys whose default does
 *   not show their whole type, such as `{ allowed: { "*": ["string"] } }` for an empty table of lists.
 * @property {(config: Config) => void} [start] Runs first in every instance. An error keeps the plugin from loading.
 */

const ABOUT = record({ version: orElse(string, "0.1.0"), summary: string, grants: strings, paths: strings });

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
  const settings = JSON.parse(json);
  const problem = problemWithConfig(settings, plugin.config ?? {}, plugin.configTypes ?? {});
  if (problem) throw new PluginError(`[config]: ${problem}`);
  const config = /** @type {Config} */ ({ ...plugin.config, ...settings });
  plugin.start?.(config);
  return { config, about: ABOUT(plugin, "plugin") };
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
      if (error instanceof PluginError) throw error.message.toWellFormed();
      const frames = error instanceof Error ? (error.stack ?? "").split("\n") : [];
      const own = frames.filter((frame) => frame && !frame.includes("/sdk/") && !frame.endsWith("(native)"));
      throw [String(error), ...own.map((frame) => `  ${frame.trim()}`)].join("\n").toWellFormed();
    }
  };
}
