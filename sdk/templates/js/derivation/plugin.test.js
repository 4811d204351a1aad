// Runs the plugin against a fake host: {{unit test command}}

import assert from "node:assert/strict";
import test from "node:test";
import { FakeHost } from "./sdk/testing/derivation.js";

// The host's modules exist only once the fake host is loaded.
const { derivation } = await import("./plugin.js");

test("a device without an input gets no value", () => {
  const host = new FakeHost(derivation);
  host.smi.addDevice({ memory_used: 16, memory_total: 64 });
  host.smi.addDevice({ memory_total: 64 });
  assert.deepEqual(host.derive(), { 0: { memory_fill: 0.25 }, 1: { memory_fill: null } });
});
