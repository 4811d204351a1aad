// The last minutes of each device's metrics, on the daemon's clock.

/** @import {Metric} from "./metrics.js" */
/** @import {Device, History, Snapshot} from "./types.js" */
import { get } from "./api.js";
import { METRICS, read } from "./metrics.js";

export const WINDOW_SECONDS = 120;
/** A line is not drawn across a longer silence. */
const GAP_SECONDS = 4;
const BACKFILLS_PER_TICK = 8;

/**
 * @typedef {{time: number, value: number, joined: boolean}} Point `joined` is to the point before.
 * @typedef {{points: Point[], unbroken: boolean, backfilled: boolean}} Trend
 */

/** @type {Map<string, Trend>} */
const trends = new Map();

/**
 * @param {string} id
 * @param {Metric} metric
 */
export function trend(id, metric) {
  const key = `${metric.name} ${id}`;
  const found = trends.get(key) ?? { points: [], unbroken: false, backfilled: false };
  trends.set(key, found);
  return found;
}

/** @param {Snapshot} snapshot */
export function record({ time, readings }) {
  for (const [id, device] of readings) {
    for (const metric of METRICS) {
      const own = trend(id, metric);
      const { value } = read(metric, device);
      own.points = own.points.filter((point) => point.time < time && point.time >= time - WINDOW_SECONDS);
      const joined = own.unbroken && time - (own.points.at(-1)?.time ?? 0) < GAP_SECONDS;
      if (value !== undefined) own.points.push({ time, value, joined });
      own.unbroken = value !== undefined;
    }
  }
}

/** The daemon may have sampled while the page was not looking. */
export function interrupt() {
  trends.forEach((own) => Object.assign(own, { unbroken: false, backfilled: false }));
}

/**
 * Fetches the past of a few of these devices' charts.
 * @param {Device[]} devices
 * @param {Metric} metric
 * @param {Snapshot} snapshot
 */
export async function backfill(devices, metric, { readings }) {
  const wanting = devices.filter(({ id }) => !trend(id, metric).backfilled).slice(0, BACKFILLS_PER_TICK);
  const fill = async (/** @type {Device} */ { id, index }) => {
    const own = trend(id, metric);
    const { field } = read(metric, readings.get(id));
    own.backfilled = true;
    const past = toPoints(await get(`history?device=${index}&field=${field}&last=${WINDOW_SECONDS}s`));
    if (past.length > 1) own.points = [...own.points.filter(({ time }) => time < past[0].time), ...past];
  };
  // A chart does without its past, and the next snapshot tells if the daemon is gone.
  await Promise.allSettled(wanting.map(fill));
  return wanting.length > 0;
}

/** @param {History} history */
function toPoints({ times, values }) {
  const samples = times.map((time, position) => ({ time, value: values[position] }));
  const thinned = samples.filter(({ time }, position) => Math.floor(time * 2) !== Math.floor(times[position - 1] * 2));
  const steps = thinned.map(({ time }, position) => (position ? time - thinned[position - 1].time : Infinity));
  // A node may be set to sample slowly.
  const gap = Math.max(GAP_SECONDS, 2.5 * Math.min(...steps));
  return thinned.map((sample, position) => ({ ...sample, joined: steps[position] < gap }));
}
