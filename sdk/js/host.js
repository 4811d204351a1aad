// What a plugin can ask of the host.

import * as hostCommands from "accelmon:plugin/commands";
import * as hostDaemon from "accelmon:plugin/daemon";
import * as hostEndpoints from "accelmon:plugin/endpoints";
import * as hostEvents from "accelmon:plugin/events";
import * as hostFiles from "accelmon:plugin/files";
import * as hostIncidents from "accelmon:plugin/incidents";
import * as hostLog from "accelmon:plugin/log";
import * as hostOwners from "accelmon:plugin/owners";
import * as hostSmi from "accelmon:plugin/smi";
import * as hostState from "accelmon:plugin/state";
import { PluginError } from "./base.js";
import { bytes, checked, refuse } from "./shapes.js";
import * as signatures from "./signatures.js";
import { decodeText, encodeText } from "./text.js";

export const daemon = checked(hostDaemon, signatures.daemon);
export const events = checked(hostEvents, signatures.events);
export const incidents = checked(hostIncidents, signatures.incidents);
export const log = checked(hostLog, signatures.log);
export const owners = checked(hostOwners, signatures.owners);
export const state = checked(hostState, signatures.state);
export { decodeText, encodeText, PluginError };

/** The index that stands for the node itself, which can have fields of its own. */
export const NODE = 4294967295;

/**
 * Whether this is the node, which a sink that asks for its samples gets as one more device.
 * @param {Wit.Device} device
 */
export const isNode = (device) => device.index === NODE;

const readings = checked(hostSmi, signatures.smi);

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

const plainFiles = checked(hostFiles, signatures.files);

/** The folders under `read` in the sidecar. */
export const files = {
  ...plainFiles,

  /** @param {string} path */
  readText(path) {
    return decodeText(plainFiles.read(path));
  },
};

const plainCommands = checked(hostCommands, signatures.commands);

/** The programs under `[commands]` in the sidecar. */
export const commands = {
  ...plainCommands,

  /**
   * Runs one and waits for it. `decodeText` turns its `stdout` into a string.
   * @param {string} name
   * @param {string | Uint8Array} input
   */
  run(name, input = "") {
    return plainCommands.run(name, bytes(input, "input"));
  },
};

const plainEndpoints = checked(hostEndpoints, signatures.endpoints);

/** The URLs under `[endpoints]` in the sidecar. */
export const endpoints = {
  ...plainEndpoints,

  /**
   * Makes a request, by default a GET of the endpoint's own URL. Any status is a response.
   * @param {string} name
   * @param {{ method?: string, path?: string, contentType?: string, body?: string | Uint8Array }} request
   */
  send(name, request = {}) {
    if (typeof request !== "object") refuse(request, 'an object such as { path: "/status" }', "request");
    const { method = "GET", path = "", contentType = "", body = "" } = request;
    return plainEndpoints.send(name, { method, path, contentType, body: bytes(body, "request.body") });
  },
};
