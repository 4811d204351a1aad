// The readings that every device shows, and that can be charted.

/** @import {Readings} from "./types.js" */
import { bytes, celsius, percent, watts } from "./format.js";

/**
 * @typedef {object} Metric
 * @property {string} name
 * @property {string[]} fields The first that a device supports stands for it.
 * @property {(value: number) => string} format
 * @property {number | string} ceiling The top of its chart, or the field that gives it.
 */

/** @type {Metric} */
export const UTILIZATION = { name: "Utilization", fields: ["utilization"], format: percent, ceiling: 1 };
/** @type {Metric} */
export const MEMORY = { name: "Memory", fields: ["memory_used"], format: bytes, ceiling: "memory_total" };
/** @type {Metric} */
export const POWER = { name: "Power", fields: ["power"], format: watts, ceiling: "power_limit" };
/** @type {Metric} */
const TEMPERATURE = {
  name: "Temperature",
  fields: ["temperature_edge", "temperature_junction", "temperature_soc", "temperature_memory"],
  format: celsius,
  ceiling: 100,
};

export const METRICS = [UTILIZATION, MEMORY, POWER, TEMPERATURE];

/**
 * @param {Metric} metric
 * @param {Readings | undefined} readings
 */
export function read({ fields, ceiling }, readings) {
  const field = fields.find((name) => readings?.absent[name] !== "unsupported") ?? fields[0];
  return {
    field,
    value: readings?.values[field]?.value,
    absence: readings?.absent[field],
    ceiling: typeof ceiling === "number" ? ceiling : readings?.values[ceiling]?.value,
  };
}
