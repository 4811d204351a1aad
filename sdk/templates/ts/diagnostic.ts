// Fails a device that is hotter than a limit.

import { defineDiagnostic, type Outcome, type Run } from "./sdk/diagnostic.js";
import { smi } from "./sdk/host.js";

/** The keys of the sidecar's [config] table. */
interface Config {
  limit: number;
}

export const diagnostic = defineDiagnostic<Config>({
  summary: "The device is not too hot",
  config: { limit: 90 },

  run({ device }: Run, { limit }: Config): Outcome {
    // Some devices have only the second sensor.
    const degrees = smi.read(device, "temperature_edge") ?? smi.read(device, "temperature_junction");
    if (degrees === null) return { verdict: "skip", reason: "the device has no temperature sensor" };
    return {
      verdict: degrees > limit ? "fail" : "pass",
      reason: `${degrees} C, limit ${limit} C`,
      measurements: [{ name: "temperature", value: degrees, unit: "celsius" }],
    };
  },
});
