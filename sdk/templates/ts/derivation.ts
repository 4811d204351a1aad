// Adds a field: how full each device's memory is.

import { defineDerivation, type Row } from "./sdk/derivation.js";

export const derivation = defineDerivation({
  summary: "How full each device's memory is",
  inputs: ["memory_used", "memory_total"],
  outputs: [{ name: "memory_fill", unit: "ratio", help: "Share of device memory in use." }],

  derive({ values: [used, total] }: Row): (number | null)[] {
    return [used !== null && total ? used / total : null];
  },
});
