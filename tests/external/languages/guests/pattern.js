// Writes a pattern to the device, and checks it.

import { compute, defineDiagnostic } from "./sdk/diagnostic.js";

export const diagnostic = defineDiagnostic({
  summary: "A pattern verifies",

  run({ device }) {
    const session = compute.open(device);
    const span = { buffer: session.allocate("device", 65536), offset: 0, length: 65536 };
    const pattern = /** @type {const} */ ({ kind: "address", seed: 0, origin: 0, inverted: false });
    session.writePattern(span, pattern);
    const { wrongWords } = session.checkPattern(span, pattern, false);
    return { verdict: wrongWords ? "fail" : "pass", reason: `${wrongWords} wrong words` };
  },
});
