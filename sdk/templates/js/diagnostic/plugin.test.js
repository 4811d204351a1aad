// Runs the plugin against a fake host: {{unit test command}}

import assert from "node:assert/strict";
import test from "node:test";
import { FakeHost } from "./sdk/testing/diagnostic.js";

// The host's modules exist only once the fake host is loaded.
const { diagnostic } = await import("./plugin.js");

test("only a device over the limit fails", () => {
  const host = new FakeHost(diagnostic);
  const cool = host.smi.addDevice({ temperature_edge: 60 });
  const hot = host.smi.addDevice({ temperature_junction: 85 });
  host.start({ limit: 80 });
  assert.equal(host.run(cool).verdict, "pass");
  assert.equal(host.run(hot).verdict, "fail");
  assert.equal(host.run(hot).reason, "85 C, limit 80 C");
});
