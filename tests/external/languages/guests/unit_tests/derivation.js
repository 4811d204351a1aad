// Tests of interfaces/derivation.js, and of what the SDK refuses.

import assert from "node:assert/strict";
import test from "node:test";
import { FakeHost, NODE } from "./sdk/testing/derivation.js";

const { derivation } = await import("./plugin.js");
const { defineDerivation } = await import("./sdk/derivation.js");

const hostOf = (parts) => new FakeHost(defineDerivation({ summary: "", outputs: [{ name: "fill" }], ...parts }));

test("the node gets its field", () => {
  const host = new FakeHost(derivation);
  for (const power of [100, { absent: "stale" }, 250]) host.smi.addDevice({ power });
  assert.deepEqual(host.derive()[NODE], { summed_power: 350 });
});

test("a wrong result is named", () => {
  const cases = [
    [5, /derive\(\) must be a list, and is 5/],
    [["5"], /derive\(\)\[0\] must be a number/],
    [[], /must be a list of 1, and is a list of 0/],
  ];
  for (const [result, problem] of cases) {
    const host = hostOf({ derive: () => result });
    host.smi.addDevice();
    assert.throws(() => host.derive(), problem);
  }
});

test("a wrong description is named", () => {
  for (const [key, value] of Object.entries({ inputs: "power", outputs: ["fill"], nodeOutputs: [{ name: 1 }] })) {
    assert.throws(() => hostOf({ [key]: value }).start(), new RegExp(`plugin.${key}.* must be`));
  }
});
