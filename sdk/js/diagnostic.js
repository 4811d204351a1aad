// Checks that give a verdict.

import * as hostClocks from "accelmon:plugin/clocks";
import * as hostCompute from "accelmon:plugin/compute";
import { forThisRun } from "accelmon:plugin/config";
import * as hostCounters from "accelmon:plugin/counters";
import * as hostHealth from "accelmon:plugin/health";
import * as hostKernelLog from "accelmon:plugin/kernel-log";
import * as hostProgress from "accelmon:plugin/progress";
import { reported, start } from "./base.js";
import { checked, listOf, number, oneOf, optional, orElse, record, returned, string, unsigned } from "./shapes.js";
import * as signatures from "./signatures.js";

export * as ascend from "accelmon:plugin/ascend";
export const clocks = checked(hostClocks, signatures.clocks);
export const compute = checked(hostCompute, signatures.compute);
export const counters = checked(hostCounters, signatures.counters);
export const health = checked(hostHealth, signatures.health);
export const kernelLog = checked(hostKernelLog, signatures.kernelLog);
const { report } = checked(hostProgress, signatures.progress);

const DESCRIPTION = record({
  scope: orElse(oneOf("device", "node"), "device"),
  level: orElse(unsigned(8), 1),
  expectedSeconds: orElse(number, 0),
});

const OUTCOME = record({
  verdict: oneOf("pass", "warn", "fail", "skip", "error"),
  reason: string,
  action: optional(string),
  measurements: orElse(listOf(record({ name: string, value: number, unit: orElse(string, "") })), []),
});

/**
 * @typedef {object} Run
 * @property {number} device The one device of a run with device scope.
 * @property {number[]} devices
 * @property {number} level
 * @property {string | null} config Text that came with the request for this run.
 * @property {typeof report} progress
 */

/**
 * @typedef {object} Outcome
 * @property {Wit.Verdict} verdict
 * @property {string} reason
 * @property {string} [action]
 * @property {{ name: string, value: number, unit?: string }[]} [measurements]
 */

/**
 * With node scope, gives one of the run's devices a verdict of its own.
 * @param {number} device
 * @param {Outcome} outcome
 * @param {boolean} lasting As `health.markLasting`, for this device.
 */
export function judgeDevice(device, outcome, lasting = false) {
  health.judgeDevice(device, { ...OUTCOME(outcome, "outcome"), lasting });
}

/**
 * Export the result as `diagnostic`. An error thrown by `run` counts as the verdict `error`.
 * `everySeconds` makes it a health check, which the host runs that often.
 * @template Config
 * @param {import("./base.js").Plugin<Config> & {
 *   scope?: "device" | "node",
 *   level?: number,
 *   expectedSeconds?: number,
 *   everySeconds?: number,
 *   run(run: Run, config: Config): Outcome,
 * }} plugin
 */
export function defineDiagnostic(plugin) {
  /** @type {Config} */
  let config;
  return {
    start: reported((/** @type {string} */ json) => {
      const started = start(plugin, json);
      config = started.config;
      if (plugin.everySeconds !== undefined) health.schedule(number(plugin.everySeconds, "plugin.everySeconds"));
      return { about: started.about, ...DESCRIPTION(plugin, "plugin") };
    }),
    run: reported((/** @type {number[]} */ devices, /** @type {number} */ level) => {
      const run = { device: devices[0], devices, level, config: forThisRun(), progress: report };
      return returned(plugin.run, plugin.run(run, config), OUTCOME);
    }),
  };
}
