// Polls the daemon while the page is in view, and shows its answer or the lack of one.

/** @import {Snapshot} from "./types.js" */
import { Unauthorized, snapshot, token } from "./api.js";
import { inSight, showDevices } from "./devices.js";
import { badge, byId, element, show, withAttributes } from "./dom.js";
import { METRICS } from "./metrics.js";
import { showPanels } from "./panels.js";
import { showSummary } from "./summary.js";
import { backfill, interrupt, record } from "./trends.js";

const TICK_MS = 1000;
/** An older answer is not shown as current. */
const FRESH_MS = 5000;

/** @type {Snapshot | null} */
let last = null;
let heardAt = 0;
let live = false;
let polling = false;
let charted = METRICS[0];

function render() {
  const current = live ? last : null;
  const simulated = last?.devices.some((device) => device.simulated);
  show(byId("badges"), simulated && badge("simulated"), live ? badge("pass", "live") : badge("skip", "not live"));
  byId("node").hidden = !last;
  if (!last) return;
  showSummary(current);
  showDevices(last.devices, current, charted, last.time + (live ? 0 : (Date.now() - heardAt) / 1000));
  showPanels(current);
}

function withdraw() {
  live = false;
  interrupt();
  render();
}

async function poll() {
  try {
    last = await snapshot(!live);
  } catch (error) {
    if (error instanceof Unauthorized) askForToken();
    else showOutage(/** @type {Error} */ (error));
    return withdraw();
  }
  [live, heardAt] = [true, Date.now()];
  byId("outage").hidden = true;
  record(last);
  render();
  if (await backfill(inSight(last.devices), charted, last)) render();
}

async function tick() {
  if (live && Date.now() - heardAt > FRESH_MS) withdraw();
  if (polling || document.hidden || !byId("login").hidden) return;
  polling = true;
  await poll().finally(() => (polling = false));
}

/** @param {Error} error */
function showOutage({ message }) {
  const since = last ? ` The last readings came at ${new Date(heardAt).toLocaleString()}.` : "";
  show(byId("outage"), `${message}.${since} This page keeps trying.`);
  byId("outage").hidden = false;
}

function askForToken() {
  show(byId("login-note"), token.get() ? "That token was refused." : "It is kept until this tab closes.");
  token.forget();
  last = null;
  byId("outage").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  token.set(input.value.trim());
  input.value = "";
  byId("login").hidden = true;
  tick();
});

for (const metric of METRICS) {
  const choice = withAttributes(document.createElement("input"), { type: "radio", name: "charted" });
  choice.checked = metric === charted;
  choice.addEventListener("change", () => {
    charted = metric;
    render();
    tick();
  });
  byId("charted").append(element("label", choice, metric.name));
}

document.title = `${location.host} · accelmon`;
show(byId("host"), location.host);
document.addEventListener("visibilitychange", tick);
setInterval(tick, TICK_MS);
tick();
