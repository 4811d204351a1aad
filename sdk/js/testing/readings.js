// The fake `smi`: devices and their readings.

import { fail } from "./dispatch.js";

export const NODE = 4294967295;

/** @typedef {number | string | { absent: Wit.Absence }} Reading */

export class FakeSmi {
  #daemon;
  /** @type {Wit.Device[]} */
  #devices = [];
  /** @type {{ device: number, field: string, time: number, reading: Reading }[]} */
  #readings = [];

  // Each of these is by device, and a test may change it.
  /** @type {Wit.Status[]} */
  statuses = [];
  /** @type {Wit.Limit[][]} */
  limitsOf = [];
  /** @type {Wit.Fan[][]} */
  fansOf = [];
  /** @type {Wit.Process[][]} */
  processesOf = [];
  /** @type {Wit.Link[][]} */
  linksOf = [];

  /** @param {import("./node.js").FakeDaemon} daemon */
  constructor(daemon) {
    this.#daemon = daemon;
  }

  /**
   * Returns its index.
   * @param {Record<string, Reading>} readings
   * @param {Partial<Omit<Wit.Device, "index">>} identity
   */
  addDevice(readings = {}, identity = {}) {
    const index = this.#devices.length;
    const names = { id: `fake-${index}`, vendor: "fake", model: "Fake GPU" };
    const rest = { pciAddress: null, parent: null, simulated: false, attributes: [] };
    this.#devices.push({ ...names, ...rest, ...identity, index });
    this.statuses[index] = { state: "up", reason: "" };
    this.set(index, readings);
    return index;
  }

  /**
   * Adds readings at the present time, for a device or for `NODE`. Earlier ones stay as history.
   * @param {number} device
   * @param {Record<string, Reading>} readings
   */
  set(device, readings) {
    if (device !== NODE && !this.#devices[device]) throw new Error(`there is no device ${device}; addDevice makes one`);
    for (const [field, reading] of Object.entries(readings)) {
      this.#readings.push({ device, field, time: this.#daemon.time, reading });
    }
  }

  /**
   * The newest reading and its time, if there is one.
   * @param {number} device
   * @param {string} field
   */
  current(device, field) {
    return this.#series(device, field).at(-1);
  }

  /**
   * @param {number} device The SDK passes the node's index as a signed number, which the real bindings need.
   * @param {string} field
   */
  #series(device, field) {
    return this.#readings.filter((entry) => entry.device === device >>> 0 && entry.field === field);
  }

  devices() {
    return [...this.#devices];
  }

  /** @param {number} device */
  describeDevice(device) {
    return this.#devices[device] ?? null;
  }

  /** @param {number} device */
  deviceStatus(device) {
    return this.statuses[device] ?? null;
  }

  /** @returns {Wit.Field[]} */
  fields() {
    const names = new Set(this.#readings.map(({ field }) => field));
    return [...names].map((name) => {
      const isText = this.#readings.some(({ field, reading }) => field === name && typeof reading === "string");
      return { name, family: name, labels: [], unit: "", kind: isText ? "text" : "gauge", help: "" };
    });
  }

  /**
   * @param {number} device
   * @param {string} field
   */
  latest(device, field) {
    const { time, reading } = this.current(device, field) ?? fail("unsupported");
    return typeof reading === "number" ? { time, value: reading } : failAsAbsent(reading);
  }

  /**
   * @param {number} device
   * @param {string} field
   */
  latestText(device, field) {
    const { reading } = this.current(device, field) ?? fail("unsupported");
    return typeof reading === "string" ? reading : failAsAbsent(reading);
  }

  /**
   * @param {number} device
   * @param {string} field
   * @param {number} seconds
   */
  history(device, field, seconds) {
    const own = this.#series(device, field);
    const oldest = this.#daemon.time - seconds;
    const recent = own.filter(({ time, reading }) => time >= oldest && typeof reading === "number");
    return { times: recent.map(({ time }) => time), values: recent.map(({ reading }) => reading) };
  }

  /** @param {number} device */
  limits(device) {
    return this.limitsOf[device] ?? [];
  }

  /** @param {number} device */
  fans(device) {
    return this.fansOf[device] ?? [];
  }

  /** @param {number} device */
  processes(device) {
    return this.processesOf[device] ?? [];
  }

  /** @param {number} device */
  links(device) {
    return this.linksOf[device] ?? [];
  }
}

/** @param {Reading} reading */
function failAsAbsent(reading) {
  return fail(typeof reading === "object" ? reading.absent : "unsupported");
}
