// The fake host of a derivation.

import { CommonHost } from "./host.js";
import { NODE } from "./readings.js";

export { CallFailed } from "./host.js";
export { NODE };

class FakeNodeFields {
  /** @type {Wit.Field[]} */
  declared = [];
  /** @type {number[]} */
  values = [];

  /** @param {Wit.Field} field */
  declare(field) {
    this.declared.push(field);
  }

  /** @param {number[]} values */
  set(values) {
    this.values = values;
  }
}

/**
 * @param {Wit.Field[]} fields
 * @param {number[]} values
 */
function byName(fields, values) {
  return Object.fromEntries(fields.map(({ name }, at) => [name, Number.isNaN(values[at]) ? null : values[at]]));
}

/** @extends {CommonHost<ReturnType<typeof import("../derivation.js").defineDerivation>>} */
export class FakeHost extends CommonHost {
  nodeFields = new FakeNodeFields();

  /** @param {object} config */
  start(config = {}) {
    this.nodeFields = new FakeNodeFields();
    return super.start(config);
  }

  /** Derives from the current readings. Returns each device's fields by name, and under `NODE` the node's. */
  derive() {
    const { inputs, outputs } = this.describe();
    const devices = this.smi.devices().map(({ index }) => index);
    const frame = { time: this.daemon.time, devices, inputs: inputs.map((field) => this.#column(devices, field)) };
    const columns = this.call((plugin) => plugin.derive(frame));
    /** @type {Record<number, Record<string, number | null>>} */
    const derived = {};
    for (const device of devices) {
      const values = columns.map((column) => column[device]);
      derived[device] = byName(outputs, values);
    }
    const { declared, values } = this.nodeFields;
    if (declared.length > 0) derived[NODE] = byName(declared, values);
    return derived;
  }

  /**
   * @param {number[]} devices
   * @param {string} field
   */
  #column(devices, field) {
    /** @type {Wit.Column} */
    const column = { times: [], values: [] };
    for (const device of devices) {
      // One of the node's fields has the same value in every row.
      const { time = NaN, reading } = this.smi.current(NODE, field) ?? this.smi.current(device, field) ?? {};
      column.times.push(typeof reading === "number" ? time : NaN);
      column.values.push(typeof reading === "number" ? reading : NaN);
    }
    return column;
  }
}
