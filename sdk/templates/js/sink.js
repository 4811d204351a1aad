// Encodes each sample as a line of JSON. The node's own samples have a device of null.

import { isNode } from "./sdk/host.js";
import { defineSink } from "./sdk/sink.js";

export const sink = defineSink({
  summary: "A line of JSON for each sample",
  contentType: "application/x-ndjson",
  nodeSamples: true,

  encode(samples) {
    const lines = samples.map(({ time, device, field, value }) =>
      JSON.stringify({ time, device: isNode(device) ? null : device.index, field: field.name, value }),
    );
    return lines.map((line) => `${line}\n`).join("");
  },
});
