// The fake host of a diagnostic.

import { mendUnsigned } from "../shapes.js";
import { fail } from "./dispatch.js";
import { CommonHost } from "./host.js";

export { CallFailed } from "./host.js";

/** @typedef {Pick<CommonHost<any>, "daemon" | "events">} Node */

/** It records what the plugin asks for. */
class FakeHealth {
  #node;
  /** @type {number | null} */
  everySeconds = null;
  /** @type {number | null} */
  againSeconds = null;
  /**
   * The names of the functions without arguments that were called, such as "markLasting".
   * @type {string[]}
   */
  calls = [];
  /** @type {Map<number, Wit.DeviceOutcome>} */
  judged = new Map();
  /**
   * The devices of the run in progress, if it has node scope.
   * @type {number[] | null}
   */
  judgeable = null;

  // A test may change these. The first two are times, by device.
  /** @type {Map<number | null, number>} */
  acknowledgedAt = new Map();
  /** @type {Map<number, number>} */
  downSince = new Map();
  /** @type {Wit.BusDevice[]} */
  busDevices = [];
  /** @type {string[]} */
  unreachedDevices = [];

  /** @param {Node} node */
  constructor(node) {
    this.#node = node;
  }

  markLasting = () => void this.calls.push("markLasting");
  markUntilTested = () => void this.calls.push("markUntilTested");
  checkNodeToo = () => void this.calls.push("checkNodeToo");
  watchDevices = () => void this.calls.push("watchDevices");
  allowEitherScope = () => void this.calls.push("allowEitherScope");
  refreshReadings = () => void this.calls.push("refreshReadings");

  /** @param {number} seconds */
  schedule(seconds) {
    this.everySeconds = seconds;
  }

  /** @param {number} seconds */
  runAgain(seconds) {
    this.againSeconds = seconds;
  }

  /**
   * @param {number} device
   * @param {Wit.DeviceOutcome} outcome
   */
  judgeDevice(device, outcome) {
    if (!this.judgeable) return fail("only a run with node scope can give verdicts to single devices");
    if (!this.judgeable.includes(device)) return fail(`device ${device} is not one that this run was asked to test`);
    /** @param {Wit.DeviceOutcome} found */
    const gravity = (found) => ["skip", "pass", "error", "warn", "fail"].indexOf(found.verdict) * 2 + Number(found.lasting);
    const earlier = this.judged.get(device);
    if (!earlier || gravity(outcome) > gravity(earlier)) this.judged.set(device, outcome);
  }

  /** @param {number | null} device */
  acknowledged(device) {
    return this.acknowledgedAt.get(device ?? null) ?? null;
  }

  /** @param {number | null} device */
  unacknowledgedEvents(device) {
    const recent = this.#node.events.since(null, this.acknowledged(device) ?? 0);
    const own = recent.filter((event) => event.device === (device ?? null));
    return own.map((event) => ({ event, action: null, age: this.#node.daemon.time - event.time }));
  }

  /** @param {number} device */
  downFor(device) {
    const since = this.downSince.get(device);
    return since === undefined ? null : this.#node.daemon.time - since;
  }

  bus() {
    return this.busDevices;
  }

  unreached() {
    return this.unreachedDevices;
  }
}

class FakeKernelLog {
  #node;
  #lastId = 0;
  /** @type {Wit.Line[]} */
  #waiting = [];
  /** @type {Wit.Line[]} */
  #lastRead = [];
  /** @type {Wit.NewEvent[]} */
  #reported = [];

  /** @param {Node} node */
  constructor(node) {
    this.#node = node;
  }

  /**
   * @param {string} text
   * @param {Partial<Wit.Line>} parts
   */
  add(text, parts = {}) {
    const plain = { source: "kernel", pciAddress: null, devices: [], hasUnlisted: false, beforeInstallation: false };
    this.#waiting.push({ ...plain, id: ++this.#lastId, time: this.#node.daemon.time, text, ...parts });
  }

  read() {
    this.#lastRead = [...this.#waiting];
    return [...this.#waiting];
  }

  /** @param {Wit.NewEvent} event */
  report(event) {
    if (!this.#lastRead.some(({ id }) => id === event.line)) fail(`line ${event.line} is not among those last read`);
    this.#reported.push(mendUnsigned(event));
  }

  commit() {
    for (const event of this.#reported) this.#node.events.add(event);
    this.#waiting.splice(0, this.#lastRead.length);
    this.forgetRun();
  }

  forgetRun() {
    this.#lastRead = [];
    this.#reported = [];
  }
}

class FakeProgress {
  /** @type {{ fraction: number, message: string }[]} */
  reports = [];

  /**
   * @param {number} fraction
   * @param {string} message
   */
  report(fraction, message) {
    this.reports.push({ fraction, message });
  }
}

/** @extends {CommonHost<ReturnType<typeof import("../diagnostic.js").defineDiagnostic>>} */
export class FakeHost extends CommonHost {
  /** @type {FakeHealth} */
  health = new FakeHealth(this);
  /** @type {FakeKernelLog} */
  kernelLog = new FakeKernelLog(this);
  progress = new FakeProgress();

  /**
   * Runs the check on one device, on several, or else on all. With device scope, that must be one.
   * @param {number | number[]} [devices]
   * @param {number} level
   */
  run(devices, level = 1) {
    const chosen = [devices ?? this.smi.devices().map(({ index }) => index)].flat();
    if (this.describe().scope === "device" && chosen.length !== 1) {
      throw new Error(`a run with device scope has one device, and this one has ${chosen.length}`);
    }
    this.health.judged.clear();
    this.health.judgeable = this.describe().scope === "node" ? chosen : null;
    this.kernelLog.forgetRun();
    const outcome = this.call((plugin) => plugin.run(chosen, level));
    if (outcome.verdict !== "error") this.kernelLog.commit();
    return outcome;
  }
}
