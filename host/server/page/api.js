// Asks the daemon. Paths are relative, so that the page works under a proxy's prefix.

/** @import {Device, Latest, Overview, Run, Snapshot} from "./types.js" */

const FIELDS = "utilization,power,power_limit,temperature,memory_used,memory_total,clock_core,throttled,node";
const TIMEOUT_MS = 4000;
const OVERVIEW_SECONDS = 5;
/** One origin may be a proxy for many nodes, and none may get another's token. */
const TOKEN_KEY = `accelmon token ${location.pathname}`;

export class Unauthorized extends Error {}

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (/** @type {string} */ text) => sessionStorage.setItem(TOKEN_KEY, text),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** @param {string} path */
export async function get(path) {
  const response = await fetch(`api/v1/${path}`, {
    headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("The daemon does not answer");
  });
  if (response.status === 401) throw new Unauthorized();
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(`The answer was ${response.status}${refusal.error ? `: ${refusal.error}` : ""}`);
}

/** @type {{overview: Overview, time: number} | undefined} */
let kept;

/**
 * Most calls cost one request.
 * @param {boolean} afresh Whether the daemon may have been replaced since the last call.
 * @returns {Promise<Snapshot>}
 */
export async function snapshot(afresh) {
  /** @type {Latest} */
  const { time, devices, node = {} } = await get(`latest?fields=${FIELDS}`);
  if (afresh) kept = undefined;
  if (!kept || Math.abs(time - kept.time) >= OVERVIEW_SECONDS || roster(devices) !== roster(kept.overview.devices)) {
    kept = { overview: await overview(kept?.overview.run), time };
  }
  return { ...kept.overview, time, node, readings: new Map(devices.map((device) => [device.id, device])) };
}

/** @param {Pick<Device, "id" | "state">[]} devices */
const roster = (devices) => devices.map(({ id, state }) => `${id} ${state}`).join();

/**
 * @param {Overview["run"] | undefined} knownRun
 * @returns {Promise<Overview>}
 */
async function overview(knownRun) {
  const [devices, health, { jobs }, plugins, run] = await Promise.all([
    get("devices"),
    get("health"),
    get("jobs"),
    get("plugins"),
    lastRun(knownRun).catch((error) => error),
  ]);
  return { devices, health, jobs, plugins, run, doctor: devices.length ? null : await get("doctor") };
}

/**
 * @param {Overview["run"] | undefined} known
 * @returns {Promise<Run | null>}
 */
async function lastRun(known) {
  const last = (await get("diag/runs")).at(-1);
  if (!last) return null;
  return known && "id" in known && known.id === last.id ? known : get(`diag/runs/${last.id}`);
}
