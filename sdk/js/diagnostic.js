// Checks that give a verdict.

import * as compute from "accelmon:plugin/compute";
import { forThisRun } from "accelmon:plugin/config";
import * as health from "accelmon:plugin/health";
import * as kernelLog from "accelmon:plugin/kernel-log";
import { report } from "accelmon:plugin/progress";
import { reported, start } from "./base.js";

export { compute, health, kernelLog };

const VERDICTS = /** @type {const} */ (["pass", "warn", "fail", "skip", "error"]);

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
 * @property {(typeof VERDICTS)[number]} verdict
 * @property {string} reason
 * @property {string} [action]
 * @property {{ name: string, value: number, unit: string }[]} [measurements]
 */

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
      if (plugin.everySeconds !== undefined) health.schedule(plugin.everySeconds);
      const { scope = "device", level = 1, expectedSeconds = 0 } = plugin;
      return { about: started.about, scope, level, expectedSeconds };
    }),
    run: reported((/** @type {number[]} */ devices, /** @type {number} */ level) => {
      const run = { device: devices[0], devices, level, config: forThisRun(), progress: report };
      const outcome = plugin.run(run, config);
      if (!VERDICTS.includes(outcome?.verdict) || typeof outcome.reason !== "string") {
        throw new TypeError(`run must return a reason and a verdict, one of ${VERDICTS.join(", ")}`);
      }
      return { action: null, measurements: [], ...outcome };
    }),
  };
}
