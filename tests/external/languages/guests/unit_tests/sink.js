// Tests of interfaces/sink.js, and of what the SDK refuses.

import assert from "node:assert/strict";
import test from "node:test";
import { decodeText, FakeHost, NODE } from "./sdk/testing/sink.js";

const { sink } = await import("./plugin.js");
const { defineSink } = await import("./sdk/sink.js");

const hostOf = (parts) => new FakeHost(defineSink({ summary: "", contentType: "text/plain", ...parts }));

test("news is given once", () => {
  const host = new FakeHost(sink);
  host.smi.addDevice({ power: 100 });
  host.smi.set(NODE, { summed_power: 100 });
  host.incidents.add({ check: "ecc", device: 0, reason: "2 errors" });
  host.events.add({ kind: "xid", message: "fell off the bus" });
  assert.equal(decodeText(host.encode()), "node summed_power\n");
  host.encode();
  const sent = host.delivery.alsoSent.map(({ path, bytes }) => [path, decodeText(bytes)]);
  assert.deepEqual(sent, [["/news", "incident 2 errors\nevent fell off the bus\n"]]);
  assert.equal(host.delivery.path, "/samples");
});

test("news has closed incidents and jobs", () => {
  const host = new FakeHost(sink);
  host.incidents.close(host.incidents.add({ check: "ecc" }));
  host.delivery.addJob("42", { energy: 5 });
  const news = host.delivery.takeNews();
  assert.deepEqual(news.incidents.map(({ closed }) => closed), [null, host.daemon.time]);
  assert.equal(news.jobs[0].json, '{"energy":5}');
});

test("a wrong result is named", () => {
  assert.throws(() => hostOf({ begin: () => ["header"] }).begin(), /begin\(\).* must be/);
  assert.throws(() => hostOf({ encode: () => undefined }).encode(), /encode\(\) must be a string or a Uint8Array/);
});

test("a wrong description is named", () => {
  for (const [key, value] of Object.entries({ headers: { a: "b" }, finalStatuses: [70000], contentType: undefined })) {
    assert.throws(() => hostOf({ [key]: value }).start(), new RegExp(`plugin.${key}.* must be`));
  }
});
