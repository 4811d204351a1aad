// Runs the plugin against a fake host: {{unit test command}}

import assert from "node:assert/strict";
import test from "node:test";
import { decodeText, FakeHost, NODE } from "./sdk/testing/sink.js";

// The host's modules exist only once the fake host is loaded.
const { sink } = await import("./plugin.js");

test("a device and the node get a line each", () => {
  const host = new FakeHost(sink);
  host.smi.addDevice({ power: 210.5 });
  host.smi.set(NODE, { inlet: "front" });
  const lines = decodeText(host.encode()).trimEnd().split("\n");
  const expected = [
    { time: host.daemon.time, device: 0, field: "power", value: 210.5 },
    { time: host.daemon.time, device: null, field: "inlet", value: "front" },
  ];
  assert.deepEqual(lines.map((line) => JSON.parse(line)), expected);
});
