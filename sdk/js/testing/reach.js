// The fake `files`, `commands` and `endpoints`. Nothing here opens a file, starts a program or makes a request.

import { bytes } from "../shapes.js";
import { fail } from "./dispatch.js";

/** @typedef {string | Uint8Array} Contents */

export class FakeFiles {
  /** @type {Map<string, Uint8Array>} */
  #files = new Map();

  /**
   * @param {string} path
   * @param {Contents} contents
   */
  add(path, contents) {
    this.#files.set(path, bytes(contents, "contents"));
  }

  /** @param {string} path */
  read(path) {
    return this.#files.get(path) ?? fail(`cannot read ${path}: there is no such file`);
  }

  /** @param {string} path */
  entries(path) {
    const prefix = path.replace(/\/*$/, "/");
    const below = [...this.#files.keys()].filter((file) => file.startsWith(prefix));
    if (below.length === 0) fail(`cannot read ${path}: there is no such folder`);
    return [...new Set(below.map((file) => file.slice(prefix.length).split("/")[0]))].sort();
  }
}

export class FakeCommands {
  /** @type {Map<string, Wit.Output>} */
  #outputs = new Map();
  /** @type {{ name: string, input: Uint8Array }[]} */
  runs = [];

  /**
   * @param {string} name
   * @param {{ stdout?: Contents, stderr?: Contents, exitCode?: number }} output
   */
  add(name, { stdout = "", stderr = "", exitCode = 0 } = {}) {
    const output = { exitCode, stdout: bytes(stdout, "stdout"), stderr: bytes(stderr, "stderr"), truncated: false };
    this.#outputs.set(name, output);
  }

  names() {
    return [...this.#outputs.keys()].sort();
  }

  /**
   * @param {string} name
   * @param {Uint8Array} input
   */
  run(name, input) {
    const output = this.#outputs.get(name) ?? fail(`there is no command ${name}`);
    this.runs.push({ name, input });
    return output;
  }
}

export class FakeEndpoints {
  /** @type {Map<string, Map<string, Wit.Response>>} */
  #responses = new Map();
  /** @type {({ name: string } & Wit.Request)[]} */
  requests = [];

  /**
   * Any other path of that endpoint gets a 404.
   * @param {string} name
   * @param {string} path
   * @param {{ body?: Contents, status?: number, contentType?: string }} response
   */
  add(name, path, { body = "", status = 200, contentType = "application/json" } = {}) {
    const paths = this.#responses.get(name) ?? new Map();
    paths.set(path, { status, contentType, body: bytes(body, "body") });
    this.#responses.set(name, paths);
  }

  names() {
    return [...this.#responses.keys()].sort();
  }

  /**
   * @param {string} name
   * @param {Wit.Request} request
   */
  send(name, request) {
    const paths = this.#responses.get(name) ?? fail(`there is no endpoint ${name}`);
    this.requests.push({ name, ...request });
    return paths.get(request.path) ?? { status: 404, contentType: "", body: new Uint8Array() };
  }
}
