// Uses each interface of a diagnostic's world, and says what it got. This is TypeScript too.

import { ascend, clocks, compute, counters, health, kernelLog } from "./sdk/diagnostic.js";
import { defineDiagnostic, judgeDevice } from "./sdk/diagnostic.js";
import { commands, daemon, decodeText, endpoints, events, files, incidents, log, owners, state } from "./sdk/host.js";

function useHardware() {
  clocks.setMode(0, "query");
  const provider = counters.open(0).describe().provider;
  const runtime = compute.open(1).describe().runtime;
  try {
    return ascend.Runtime.open(2).api();
  } catch (error) {
    return `counters ${provider}; compute ${runtime}; ascend ${Object(error).payload.message}`;
  }
}

export const diagnostic = defineDiagnostic({
  summary: "Uses every interface",
  scope: "node",
  everySeconds: 1,

  run({ level, progress }) {
    if (level === 2) return { verdict: "pass", reason: useHardware() };
    progress(0.5, "half");
    health.refreshReadings();
    for (const line of kernelLog.read()) {
      const place = { line: line.id, device: null, code: null, action: null, once: false };
      kernelLog.report({ ...place, kind: "nic", fault: "notice", message: line.text });
    }
    const measurements = [{ name: "gap", value: 7, unit: "watts" }];
    judgeDevice(1, { verdict: "warn", reason: "the odd one", measurements });
    state.set("host", daemon.hostname());
    const counts = `${events.counts().length} kinds, ${incidents.current().length} open`;
    log.write("info", `${state.get("host")} has ${counts}, ${owners.current().length} owners`);

    const file = `${files.entries("/sys/site")[0]} ${files.readText("/sys/site/rack")}`;
    const command = decodeText(commands.run("shout", "quiet").stdout);
    const { status } = endpoints.send("bmc", { method: "POST", path: "/power", contentType: "text/plain", body: "on" });
    return { verdict: "pass", reason: `file ${file}; command ${command}; endpoint ${status}` };
  },
});
