// Export formats.

import * as hostDelivery from "accelmon:plugin/delivery";
import { reported, start } from "./base.js";
import { boolean, bytes, listOf, orElse, pairs, record, string, strings, unsigned } from "./shapes.js";
import { checked, mendUnsigned, returned } from "./shapes.js";
import * as signatures from "./signatures.js";

export const delivery = checked(hostDelivery, signatures.delivery);

/** @typedef {{ device: Wit.Device, field: Wit.Field, time: number, value: number | string }} Sample */
/** @typedef {string | Uint8Array} Output */

const DESCRIPTION = record({
  contentType: string,
  headers: pairs,
  finalStatuses: orElse(listOf(unsigned(16)), []),
  fields: strings,
});

/**
 * Export the result as `sink`. `begin` and `end` give what opens and closes a file.
 * `nodeSamples` adds the node's own samples, whose device `isNode` tells from the others.
 * @template Config
 * @param {import("./base.js").Plugin<Config> & {
 *   contentType: string,
 *   headers?: Wit.Pairs,
 *   finalStatuses?: number[],
 *   fields?: string[],
 *   nodeSamples?: boolean,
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
  /** @param {typeof plugin.begin} method */
  const edge = (method) => (method ? returned(method, method.call(plugin, config) ?? "", bytes) : new Uint8Array());
  return {
    start: reported((/** @type {string} */ json) => {
      const started = start(plugin, json);
      config = started.config;
      if (boolean(plugin.nodeSamples ?? false, "plugin.nodeSamples")) delivery.nodeSamples();
      return { about: started.about, ...DESCRIPTION(plugin, "plugin") };
    }),
    begin: reported(() => edge(plugin.begin)),
    encode: reported((/** @type {Wit.Batch} */ batch) => {
      layout = mendUnsigned(batch.layout) ?? layout;
      const samples = batch.values.map((number, row) => {
        const field = layout.fields[batch.fields[row]];
        const value = field.kind === "text" ? batch.texts[number] : number;
        return { device: layout.devices[batch.devices[row]], field, time: batch.times[row], value };
      });
      return returned(plugin.encode, plugin.encode(samples, config), bytes);
    }),
    end: reported(() => edge(plugin.end)),
  };
}
