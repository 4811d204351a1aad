// Fields computed from other fields.

import { reported, start } from "./base.js";

/**
 * One device's inputs in the order that they were declared, with null for those that are absent.
 * @typedef {{ device: number, values: (number | null)[], times: (number | null)[], frame: Wit.Frame }} Row
 */

/** @param {number} number */
const present = (number) => (Number.isNaN(number) ? null : number);

/**
 * Export the result as `derivation`. `derive` returns a value or null for each output, for one device.
 * @template Config
 * @param {import("./base.js").Plugin<Config> & {
 *   inputs: string[],
 *   outputs: (Partial<Wit.Field> & { name: string })[],
 *   derive(row: Row, config: Config): (number | null)[],
 * }} plugin
 */
export function defineDerivation(plugin) {
  /** @type {Config} */
  let config;
  return {
    start: reported((/** @type {string} */ json) => {
      const started = start(plugin, json);
      config = started.config;
      const plain = { labels: [], unit: "", kind: "gauge", help: "" };
      const outputs = plugin.outputs.map((field) => ({ ...plain, family: field.name, ...field }));
      return { about: started.about, inputs: plugin.inputs, outputs };
    }),
    derive: reported((/** @type {Wit.Frame} */ frame) => {
      const rows = frame.devices.map((device, position) => {
        const values = frame.inputs.map((column) => present(column.values[position]));
        const times = frame.inputs.map((column) => present(column.times[position]));
        const derived = plugin.derive({ device, values, times, frame }, config);
        if (derived?.length !== plugin.outputs.length) {
          throw new TypeError(`derive must return a list of ${plugin.outputs.length}`);
        }
        return derived;
      });
      return plugin.outputs.map((_, output) => rows.map((row) => Number(row[output] ?? NaN)));
    }),
  };
}
