// Fields computed from other fields.

import * as nodeFields from "accelmon:plugin/node-fields";
import { reported, start } from "./base.js";
import { listOf, number, oneOf, optional, orElse, pairs, record, refuse, returned, string, strings } from "./shapes.js";

/**
 * One device's inputs in the order that they were declared, with null for those that are absent.
 * @typedef {{ device: number, values: (number | null)[], times: (number | null)[], frame: Wit.Frame }} Row
 */

/** @typedef {Partial<Wit.Field> & { name: string }} Output */

const FIELD = record({
  name: string,
  family: optional(string),
  labels: pairs,
  unit: orElse(string, ""),
  kind: orElse(oneOf("gauge", "counter", "text"), "gauge"),
  help: orElse(string, ""),
});

/**
 * @param {Output[] | undefined} outputs
 * @param {string} name
 * @returns {Wit.Field[]}
 */
function fieldsOf(outputs, name) {
  return listOf(FIELD)(outputs ?? [], name).map((field) => ({ ...field, family: field.family ?? field.name }));
}

/** @param {number} value */
const present = (value) => (Number.isNaN(value) ? null : value);

/**
 * A row for each of a frame's devices.
 * @param {Wit.Frame} frame
 * @returns {Row[]}
 */
export function rows(frame) {
  return frame.devices.map((device, position) => {
    const values = frame.inputs.map((column) => present(column.values[position]));
    const times = frame.inputs.map((column) => present(column.times[position]));
    return { device, values, times, frame };
  });
}

/**
 * Export the result as `derivation`. `derive` returns a value or null for each of `outputs`, for one device.
 * `deriveNode` does so for `nodeOutputs`, which belong to the node. It runs once for each frame, before the rows.
 * @template Config
 * @param {import("./base.js").Plugin<Config> & {
 *   inputs?: string[],
 *   outputs?: Output[],
 *   nodeOutputs?: Output[],
 *   derive?(row: Row, config: Config): (number | null)[],
 *   deriveNode?(frame: Wit.Frame, config: Config): (number | null)[],
 * }} plugin
 */
export function defineDerivation(plugin) {
  /** @type {Config} */
  let config;
  /** @type {Wit.Field[]} */
  let outputs;
  /** @type {Wit.Field[]} */
  let nodeOutputs;

  /**
   * @param {"derive" | "deriveNode"} name
   * @param {Row | Wit.Frame} argument
   * @param {Wit.Field[]} fields
   */
  function deriveWith(name, argument, fields) {
    /** @type {Function} */
    const method = plugin[name] ?? refuse(undefined, "a function", `plugin.${name}`);
    return returned(method, method.call(plugin, argument, config), listOf(orElse(number, NaN), fields.length));
  }

  return {
    start: reported((/** @type {string} */ json) => {
      const started = start(plugin, json);
      config = started.config;
      outputs = fieldsOf(plugin.outputs, "plugin.outputs");
      nodeOutputs = fieldsOf(plugin.nodeOutputs, "plugin.nodeOutputs");
      for (const field of nodeOutputs) nodeFields.declare(field);
      return { about: started.about, inputs: strings(plugin.inputs, "plugin.inputs"), outputs };
    }),
    derive: reported((/** @type {Wit.Frame} */ frame) => {
      if (nodeOutputs.length > 0) nodeFields.set(deriveWith("deriveNode", frame, nodeOutputs));
      if (outputs.length === 0) return [];
      const derived = rows(frame).map((row) => deriveWith("derive", row, outputs));
      return outputs.map((_, output) => derived.map((values) => values[output]));
    }),
  };
}
