// What the fake hosts of the three kinds share.
//
// Node cannot import a plugin until this module has run, so a test imports its plugin with `await import(...)`.

import { register } from "node:module";
import { answerFrom } from "./dispatch.js";
import { FakeDaemon, FakeEvents, FakeIncidents, FakeLog, FakeOwners, FakeState } from "./node.js";
import { FakeCommands, FakeEndpoints, FakeFiles } from "./reach.js";
import { FakeSmi } from "./readings.js";

register("./hooks.js", import.meta.url);

/** The plugin failed. The message is what the operator would see. */
export class CallFailed extends Error {}

class FakeConfig {
  /**
   * The text that comes with the request for a diagnostic's run.
   * @type {string | null}
   */
  runText = null;

  forThisRun() {
    return this.runText;
  }
}

/**
 * An empty node. It has a property for each of the host's interfaces, and takes any earlier host's place.
 * @template {{ start(json: string): unknown }} Plugin
 */
export class CommonHost {
  daemon = new FakeDaemon();
  smi = new FakeSmi(this.daemon);
  events = new FakeEvents(this.daemon);
  incidents = new FakeIncidents(this.daemon, this.smi);
  owners = new FakeOwners();
  log = new FakeLog();
  state = new FakeState();
  config = new FakeConfig();
  files = new FakeFiles();
  commands = new FakeCommands();
  endpoints = new FakeEndpoints();

  #plugin;
  /** @type {ReturnType<Plugin["start"]> | null} */
  #description = null;

  /** @param {Plugin} plugin What plugin.js exports. */
  constructor(plugin) {
    this.#plugin = plugin;
    answerFrom(this);
  }

  /**
   * Starts the plugin with this `[config]` table. Without it, the first call does.
   * @param {object} config
   */
  start(config = {}) {
    const description = unwrapped(() => this.#plugin.start(JSON.stringify(config)));
    this.#description = /** @type {ReturnType<Plugin["start"]>} */ (description);
    return this.#description;
  }

  /** What the plugin says of itself. */
  describe() {
    return this.#description ?? this.start();
  }

  /**
   * @protected
   * @template Result
   * @param {(plugin: Plugin) => Result} work
   */
  call(work) {
    this.describe();
    return unwrapped(() => work(this.#plugin));
  }
}

/**
 * @template Result
 * @param {() => Result} work
 */
function unwrapped(work) {
  try {
    return work();
  } catch (error) {
    throw typeof error === "string" ? new CallFailed(error) : error;
  }
}
