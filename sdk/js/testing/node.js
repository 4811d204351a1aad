// The fake `daemon`, `log`, `state`, `events`, `incidents` and `owners`.

const BOOT_TIME = 1_700_000_000;

export class FakeDaemon {
  /** It stands still until a test adds to it. */
  time = BOOT_TIME;
  name = "fake-node";
  boot = "fake-boot";
  /** @type {Wit.Metric[]} */
  ownMetrics = [];

  metrics() {
    return this.ownMetrics;
  }

  hostname() {
    return this.name;
  }

  bootId() {
    return this.boot;
  }

  readClocks() {
    const uptime = this.time - BOOT_TIME;
    return { unix: this.time, monotonic: uptime, sinceBoot: uptime };
  }
}

export class FakeLog {
  /** @type {{ level: Wit.Level, message: string }[]} */
  lines = [];

  /**
   * @param {Wit.Level} level
   * @param {string} message
   */
  write(level, message) {
    this.lines.push({ level, message });
  }
}

export class FakeState {
  /** @type {Map<string, string>} */
  values = new Map();

  /** @param {string} key */
  get(key) {
    return this.values.get(key) ?? null;
  }

  /**
   * @param {string} key
   * @param {string} value
   */
  set(key, value) {
    this.values.set(key, value);
  }

  /** @param {string} key */
  remove(key) {
    this.values.delete(key);
  }
}

/** @typedef {import("accelmon:plugin/events").Event} Event */

export class FakeEvents {
  #daemon;
  /** @type {Event[]} */
  all = [];

  /** @param {FakeDaemon} daemon */
  constructor(daemon) {
    this.#daemon = daemon;
  }

  /** @param {Partial<Event> & { kind: string }} parts */
  add({ kind, device = null, code = null, fault = "suspect", message = "", time = this.#daemon.time }) {
    const event = { id: this.all.length + 1, time, device, kind, code, fault, message };
    this.all.push(event);
    return event;
  }

  /**
   * @param {number | null} device
   * @param {number} time
   */
  since(device, time) {
    return this.all.filter((event) => event.time > time && (device == null || event.device === device));
  }

  counts() {
    /** @type {Map<string, Wit.EventCount>} */
    const counts = new Map();
    for (const { device, kind, code, fault } of this.all) {
      const key = JSON.stringify([device, kind, code, fault]);
      counts.set(key, { device, kind, code, fault, count: (counts.get(key)?.count ?? 0) + 1 });
    }
    return [...counts.values()];
  }

  kernelLog() {
    // The fake kernel log is always being read.
  }
}

export class FakeIncidents {
  #daemon;
  #smi;
  #lastId = 0;
  /** @type {Wit.Incident[]} */
  #open = [];
  /** @type {Wit.CheckMeasurement[]} */
  measured = [];
  /**
   * The changes that a sink has not taken yet.
   * @type {Wit.IncidentChange[]}
   */
  changes = [];

  /**
   * @param {FakeDaemon} daemon
   * @param {import("./readings.js").FakeSmi} smi
   */
  constructor(daemon, smi) {
    this.#daemon = daemon;
    this.#smi = smi;
  }

  /** @param {Partial<Wit.Incident> & { check: string }} parts */
  add(parts) {
    const plain = { device: null, severity: "fail", lasting: false, reason: "", action: null };
    const incident = { ...plain, id: ++this.#lastId, opened: this.#daemon.time, ...parts };
    this.#open.push(incident);
    this.changes.push({ incident, closed: null, previousSeverity: null });
    return incident;
  }

  /** @param {Wit.Incident} incident */
  close(incident) {
    this.#open = this.#open.filter(({ id }) => id !== incident.id);
    this.changes.push({ incident, closed: this.#daemon.time, previousSeverity: incident.severity });
  }

  current() {
    return [...this.#open];
  }

  health() {
    let node = 0;
    const devices = new Uint8Array(this.#smi.devices().length);
    for (const { device, severity } of this.#open) {
      const status = severity === "fail" ? 2 : 1;
      node = Math.max(node, status);
      if (device !== null) devices[device] = Math.max(devices[device], status);
    }
    return { node, devices };
  }

  measurements() {
    return this.measured;
  }
}

export class FakeOwners {
  /** @type {Wit.Owner[]} */
  all = [];

  /**
   * @param {number} device
   * @param {Record<string, string>} facts
   */
  add(device, facts) {
    this.all.push({ device, facts: Object.entries(facts) });
  }

  current() {
    return [...this.all].sort((first, second) => first.device - second.device);
  }
}
