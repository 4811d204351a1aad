// What a plugin can ask of the host.

import * as readings from "accelmon:plugin/smi";
import { PluginError } from "./base.js";

export * as daemon from "accelmon:plugin/daemon";
export * as events from "accelmon:plugin/events";
export * as incidents from "accelmon:plugin/incidents";
export * as owners from "accelmon:plugin/owners";
export * as state from "accelmon:plugin/state";
export { PluginError };

export const smi = {
  ...readings,

  /**
   * The current value, or null if the device has no such reading. Any other absence throws a PluginError.
   * @param {number} device
   * @param {string} field
   */
  read(device, field) {
    try {
      return readings.latest(device, field).value;
    } catch (error) {
      const absence = /** @type {{ payload?: Wit.Absence }} */ (error).payload;
      if (absence === "unsupported") return null;
      throw absence ? new PluginError(`${field} cannot be read (${absence})`) : error;
    }
  },
};
