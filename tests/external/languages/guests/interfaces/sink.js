// Pushes the node's samples, and sends the news apart. This is TypeScript too.

import { encodeText, isNode, smi } from "./sdk/host.js";
import { defineSink, delivery } from "./sdk/sink.js";

export const sink = defineSink({
  summary: "Uses delivery",
  contentType: "text/plain",

  start() {
    delivery.pushOnly();
    delivery.nodeSamples();
    delivery.mainPath("/samples");
  },

  encode(samples) {
    const news = delivery.takeNews();
    const changes = news.incidents.map(({ incident }) => `incident ${incident.reason}\n`);
    const lines = [...changes, ...news.events.map(({ message }) => `event ${message}\n`)];
    if (lines.length > 0) delivery.sendAlso("/news", encodeText(lines.join("")));
    const own = samples.filter(({ device, field }) => isNode(device) && smi.read(device.index, field.name) !== null);
    return own.map(({ field }) => `node ${field.name}\n`).join("");
  },
});
