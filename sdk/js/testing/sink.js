// The fake host of a sink.

import { decodeText } from "../text.js";
import { CommonHost } from "./host.js";
import { NODE } from "./readings.js";

export { CallFailed } from "./host.js";
export { decodeText, NODE };

/** Its news is the events, changes of incidents and jobs that a test has added since it was last taken. */
class FakeDelivery {
  #node;
  #eventsTaken = 0;
  /** @type {Wit.JobReport[]} */
  #jobs = [];
  /**
   * The names of the functions without arguments that were called, such as "pushOnly".
   * @type {string[]}
   */
  calls = [];
  /** @type {string | null} */
  path = null;
  /** @type {{ path: string, bytes: Uint8Array }[]} */
  alsoSent = [];

  /** @param {Pick<CommonHost<any>, "daemon" | "events" | "incidents">} node */
  constructor(node) {
    this.#node = node;
  }

  /**
   * @param {string} id
   * @param {object} report
   */
  addJob(id, report) {
    this.#jobs.push({ id, ended: this.#node.daemon.time, json: JSON.stringify(report) });
  }

  pushOnly = () => void this.calls.push("pushOnly");
  noSamples = () => void this.calls.push("noSamples");
  nodeSamples = () => void this.calls.push("nodeSamples");

  /** @param {string} path */
  mainPath(path) {
    this.path = path;
  }

  /**
   * @param {string} path
   * @param {Uint8Array} bytes
   */
  sendAlso(path, bytes) {
    this.alsoSent.push({ path, bytes });
  }

  takeNews() {
    const events = this.#node.events.all.slice(this.#eventsTaken);
    this.#eventsTaken += events.length;
    return { events, incidents: this.#node.incidents.changes.splice(0), jobs: this.#jobs.splice(0) };
  }
}

/** @extends {CommonHost<ReturnType<typeof import("../sink.js").defineSink>>} */
export class FakeHost extends CommonHost {
  /** @type {FakeDelivery} */
  delivery = new FakeDelivery(this);

  begin() {
    return this.call((plugin) => plugin.begin());
  }

  /** Encodes a batch of the current readings. */
  encode() {
    return this.call((plugin) => plugin.encode(this.#batch()));
  }

  end() {
    return this.call((plugin) => plugin.end());
  }

  #batch() {
    const layout = { devices: this.#devices(), fields: this.#wantedFields() };
    /** @type {Wit.Batch} */
    const batch = { layout, devices: [], fields: [], times: [], values: [], texts: [] };
    for (const [fieldPosition, field] of layout.fields.entries()) {
      for (const [devicePosition, device] of layout.devices.entries()) {
        const current = this.smi.current(device.index, field.name);
        if (!current || typeof current.reading === "object") continue;
        batch.devices.push(devicePosition);
        batch.fields.push(fieldPosition);
        batch.times.push(current.time);
        batch.values.push(typeof current.reading === "string" ? batch.texts.length : current.reading);
        if (typeof current.reading === "string") batch.texts.push(current.reading);
      }
    }
    return batch;
  }

  /** @returns {Wit.Device[]} */
  #devices() {
    const hasNodeFields = this.smi.fields().some(({ name }) => this.smi.current(NODE, name));
    if (!hasNodeFields || !this.delivery.calls.includes("nodeSamples")) return this.smi.devices();
    const blank = { vendor: "", model: "", pciAddress: null, parent: null, simulated: false, attributes: [] };
    return [...this.smi.devices(), { ...blank, index: NODE, id: this.daemon.name }];
  }

  #wantedFields() {
    if (this.delivery.calls.includes("noSamples")) return [];
    const wanted = this.describe().fields.map((name) => name.replace(/\?$/, ""));
    return this.smi.fields().filter(({ name }) => wanted.length === 0 || wanted.includes(name));
  }
}
