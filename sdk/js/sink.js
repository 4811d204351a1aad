// Export formats.

import { reported, start } from "./base.js";

/** @typedef {{ device: Wit.Device, field: Wit.Field, time: number, value: number | string }} Sample */
/** @typedef {string | Uint8Array} Output */

/** @param {Output} output */
function asBytes(output) {
  if (output instanceof Uint8Array) return output;
  if (typeof output !== "string") throw new TypeError("a sink must return a string or a Uint8Array");
  // QuickJS has no TextEncoder. This pair of calls leaves one character for each byte of UTF-8.
  const characters = unescape(encodeURIComponent(output.toWellFormed()));
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

/**
 * Export the result as `sink`. `begin` and `end` give what opens and closes a file.
 * @template Config
 * @param {import("./base.js").Plugin<Config> & {
 *   contentType: string,
 *   headers?: Wit.Pairs,
 *   finalStatuses?: number[],
 *   fields?: string[],
 *   begin?(config: Config): Output,
 *   encode(samples: Sample[], config: Config): Output,
 *   end?(config: Config): Output,
 * }} plugin
 */
export function defineSink(plugin) {
  /** @type {Config} */
  let config;
  /** @type {Wit.Layout} */
  let layout;
  return {
    start: reported((/** @type {string} */ json) => {
      const started = start(plugin, json);
      config = started.config;
      const { contentType, headers = [], finalStatuses = [], fields = [] } = plugin;
      return { about: started.about, contentType, headers, finalStatuses, fields };
    }),
    begin: reported(() => asBytes(plugin.begin?.(config) ?? "")),
    encode: reported((/** @type {Wit.Batch} */ batch) => {
      layout = batch.layout ?? layout;
      const samples = batch.values.map((number, row) => {
        const field = layout.fields[batch.fields[row]];
        const value = field.kind === "text" ? batch.texts[number] : number;
        return { device: layout.devices[batch.devices[row]], field, time: batch.times[row], value };
      });
      return asBytes(plugin.encode(samples, config));
    }),
    end: reported(() => asBytes(plugin.end?.(config) ?? "")),
  };
}
