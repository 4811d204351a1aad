// Tests of interfaces/diagnostic.js, and of what the SDK refuses.

import assert from "node:assert/strict";
import test from "node:test";
import { FakeHost } from "./sdk/testing/diagnostic.js";

const { diagnostic } = await import("./plugin.js");
const { defineDiagnostic } = await import("./sdk/diagnostic.js");
const { decodeText, encodeText, smi } = await import("./sdk/host.js");

function fill(host, endpointPath) {
  host.files.add("/sys/site/rack", "7");
  host.commands.add("shout", { stdout: "QUIET" });
  host.endpoints.add("bmc", endpointPath, { status: 202 });
}

const hostOf = (parts) => new FakeHost(defineDiagnostic({ summary: "", scope: "node", ...parts }));

test("every interface answers", () => {
  const host = new FakeHost(diagnostic);
  fill(host, "/power");
  host.smi.addDevice();
  host.smi.addDevice();
  host.events.add({ kind: "xid", device: 0, code: 79 });
  host.events.add({ kind: "xid", device: 0, code: 79 });
  host.incidents.close(host.incidents.add({ check: "ecc", device: 0 }));
  host.incidents.add({ check: "thermal", device: 1, severity: "warn" });
  host.owners.add(1, { job: "42" });
  assert.equal(host.run().reason, "file rack 7; command QUIET; endpoint 202");
  assert.equal(host.log.lines[0].message, "fake-node has 1 kinds, 1 open, 1 owners");
  assert.deepEqual([...host.incidents.health().devices], [0, 1]);
  assert.equal(decodeText(host.commands.runs[0].input), "quiet");
  assert.equal(decodeText(host.endpoints.requests[0].body), "on");
  assert.equal(host.health.judged.get(1).measurements[0].value, 7);
  assert.equal(host.health.everySeconds, 1);
  assert.deepEqual(host.health.calls, ["refreshReadings"]);
});

test("a kernel line is an event once, and only after a whole run", () => {
  const host = new FakeHost(diagnostic);
  assert.throws(() => host.run(), /device 1 is not one that this run was asked to test/);
  host.smi.addDevice();
  host.smi.addDevice();
  host.kernelLog.add("Link down");
  assert.throws(() => host.run(), /cannot read \/sys\/site/);
  assert.deepEqual(host.events.all, []);
  fill(host, "/other");
  assert.match(host.run().reason, /endpoint 404/);
  host.run();
  assert.deepEqual(host.events.all.map(({ message }) => message), ["Link down"]);
});

test("readings have a history, and may be absent", () => {
  const host = new FakeHost(diagnostic);
  const device = host.smi.addDevice({ power: 100 });
  host.daemon.time += 10;
  host.smi.set(device, { power: 150, fan: { absent: "lost" } });
  assert.deepEqual(smi.history(device, "power", 60).values, [100, 150]);
  assert.deepEqual(smi.history(device, "power", 5).values, [150]);
  assert.equal(smi.read(device, "voltage"), null);
  assert.throws(() => smi.read(device, "fan"), /fan cannot be read \(lost\)/);
});

test("hardware is left to the real host", () => {
  assert.throws(() => new FakeHost(diagnostic).run([], 2), /the fake host has no clocks.setMode/);
});

test("text survives as bytes, and bad bytes are replaced", () => {
  const text = "a%20ü€😀".repeat(3000);
  assert.equal(decodeText(encodeText(text)), text);
  assert.equal(decodeText(new Uint8Array([0x61, 0xff, 0xc3, 0x62, 0xed, 0xa0, 0x80])), "a\uFFFD\uFFFDb\uFFFD");
});

test("a wrong result is named", () => {
  const pass = { verdict: "pass", reason: "" };
  const cases = [
    [undefined, /run\(\) must be an object, and is undefined/],
    [Promise.resolve(pass), /is a promise/],
    [{ ...pass, verdict: "ok" }, /verdict must be one of pass, warn, fail, skip, error, and is "ok"/],
    [{ ...pass, reason: 42 }, /reason must be a string, and is 42/],
    [{ ...pass, action: ["reseat"] }, /action must be a string/],
    [{ ...pass, measurements: { gap: 7 } }, /measurements must be a list/],
    [{ ...pass, measurements: [{ name: "gap", value: "7" }] }, /measurements\[0\].value must be a number/],
  ];
  for (const [result, problem] of cases) assert.throws(() => hostOf({ run: () => result }).run(), problem);
});

test("a wrong description is named", () => {
  for (const [key, value] of Object.entries({ summary: null, scope: "all", level: 300, paths: "/sys", version: 1 })) {
    assert.throws(() => hostOf({ [key]: value }).start(), new RegExp(`plugin.${key} must be`));
  }
});

test("a wrong setting is named at any depth", () => {
  const config = { limits: { h100: [700] }, ports: [{ name: "a", rate: 1 }], rack: {} };
  const host = hostOf({ config, configTypes: { rack: { units: "number" } } });
  host.start({ limits: { a100: [400, 300] }, ports: [{ name: "b" }], rack: { units: 4 } });
  const cases = [
    [{ limits: { a100: 400 } }, "limits.a100 must be a list"],
    [{ limits: { h100: [1, "2"] } }, "limits.h100[1] must be a number"],
    [{ ports: [{ rate: "fast" }] }, "ports[0].rate must be a number"],
    [{ rack: { unit: 4 } }, "unknown key rack.unit; the keys are: units"],
    [{ constructor: 1 }, "unknown key constructor; the keys are: limits, ports, rack"],
  ];
  for (const [settings, problem] of cases) {
    assert.throws(() => host.start(settings), { message: `[config]: ${problem}` });
  }
});
