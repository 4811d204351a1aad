// A sink that prints, and then misbehaves as its config says.

import { state } from "./sdk/host.js";
import { defineSink } from "./sdk/sink.js";

console.log("at build time", { level: "top" });

/** @type {Uint8Array[]} */
const hoard = [];

function divide() {
  throw new RangeError("division by zero");
}

export const sink = defineSink({
  summary: "",
  contentType: "text/plain",
  config: { fault: "", mebibytes: 0, allowed: {} },
  configTypes: { allowed: { "*": ["string"] } },

  encode(samples, { fault, mebibytes }) {
    console.log("about to", "encode");
    hoard.push(new Uint8Array(mebibytes << 20));
    if (fault === "crash") divide();
    if (fault === "wrong result") return /** @type {any} */ (42);
    if (fault === "wrong argument") state.set("key", /** @type {any} */ (42));
    return fault === "random" ? String(Math.random()) : samples[0].field.name;
  },
});
