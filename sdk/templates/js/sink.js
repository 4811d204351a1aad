// Encodes each sample as a line of JSON.

import { defineSink } from "./sdk/sink.js";

export const sink = defineSink({
  summary: "A line of JSON for each sample",
  contentType: "application/x-ndjson",

  encode(samples) {
    const lines = samples.map(({ time, device, field, value }) =>
      JSON.stringify({ time, device: device.index, field: field.name, value }),
    );
    return lines.map((line) => `${line}\n`).join("");
  },
});
