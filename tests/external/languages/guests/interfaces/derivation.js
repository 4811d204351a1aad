// Gives the node a field. This is TypeScript too.

import { defineDerivation, rows } from "./sdk/derivation.js";

export const derivation = defineDerivation({
  summary: "The power of all devices",
  inputs: ["power"],
  nodeOutputs: [{ name: "summed_power", unit: "watts", help: "The power of all devices." }],

  deriveNode(frame) {
    return [rows(frame).reduce((sum, { values: [power] }) => sum + (power ?? 0), 0)];
  },
});
