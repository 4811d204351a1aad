// Graphite's plaintext protocol, with tags: curl -s localhost:9477/metrics/graphite | nc -N graphite 2003

import { PluginError } from "./sdk/host.js";
import { defineSink } from "./sdk/sink.js";

/**
 * The protocol has no escapes, so whatever could end a tag or a line is replaced.
 * @param {string} text
 */
const plain = (text) => text.replace(/[^\w.:-]+/g, "_");

export const sink = defineSink({
  summary: "Tagged series for Graphite",
  contentType: "text/plain",
  config: { prefix: "accel", tags: /** @type {Record<string, unknown>} */ ({}) },

  start({ prefix }) {
    if (!prefix || plain(prefix) !== prefix) throw new PluginError("[config]: prefix must be a name such as gpu.rack1");
  },

  encode(samples, { prefix, tags }) {
    const numbers = samples.filter(({ field }) => field.kind !== "text");
    const lines = numbers.map(({ device, field, time, value }) => {
      const own = { device: device.index, model: device.model, ...Object.fromEntries(field.labels) };
      const pairs = Object.entries({ ...tags, ...own }).filter(([name, text]) => name !== "" && text !== "");
      const suffix = pairs.map(([name, text]) => `;${plain(name)}=${plain(String(text))}`).join("");
      return `${prefix}.${field.family}${suffix} ${value} ${Math.floor(time)}\n`;
    });
    return lines.join("");
  },
});
