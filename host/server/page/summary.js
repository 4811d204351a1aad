// The node in five figures, and its own fields.

/** @import {Metric} from "./metrics.js" */
/** @import {Health, NodeValue, Snapshot} from "./types.js" */
import { isUp, physical } from "./devices.js";
import { byId, element, show } from "./dom.js";
import { ABSENT, count, quantity } from "./format.js";
import { MEMORY, POWER, UTILIZATION, read } from "./metrics.js";

/** @typedef {{value: string, note: string, tone?: string}} Tile */

const VERDICTS = { pass: "Healthy", warn: "Warning", fail: "Failing", error: "Unsure", skip: "Unchecked" };

/** @param {Snapshot | null} current */
export function showSummary(current) {
  show(
    byId("summary"),
    tile("Health", current && health(current.health)),
    tile("Devices", current && devicesUp(current)),
    ...[UTILIZATION, MEMORY, POWER].map((metric) => tile(metric.name, current && total(metric, current))),
    ...Object.entries(current?.node ?? {}).map(([name, reading]) => tile(name, ownField(reading))),
  );
}

/** @param {NodeValue} reading */
function ownField({ unit, value, absent = "" }) {
  return value === undefined ? { value: ABSENT, note: absent } : { value: quantity(value, unit), note: "of the node" };
}

/**
 * @param {string} name
 * @param {Tile | null} content
 */
function tile(name, content) {
  const { value, note, tone = "plain" } = content ?? { value: ABSENT, note: "no reading" };
  return element("div.panel", element("dt", name), element(`dd.value.${tone}`, value), element("dd.muted", note));
}

/** @param {Health} health */
function health({ verdict, incidents, coverage: { checked, skipped, unchecked } }) {
  const checks = `${checked.length} of ${count(checked.length + skipped.length + unchecked.length, "check")}`;
  const note = incidents.length ? count(incidents.length, "open incident") : `${checks} gave a verdict`;
  return { value: VERDICTS[verdict], note, tone: verdict };
}

/** @param {Snapshot} current */
function devicesUp({ devices }) {
  const cards = physical(devices);
  const up = cards.filter(isUp).length;
  const partitions = devices.length - cards.length;
  const note = partitions ? `up, with ${count(partitions, "partition")}` : "up";
  return { value: `${up} of ${cards.length}`, note, tone: up < cards.length ? "fail" : "plain" };
}

/**
 * Over physical devices, whose readings include their partitions'.
 * @param {Metric} metric
 * @param {Snapshot} current
 */
function total(metric, { devices, readings }) {
  const all = physical(devices).map(({ id }) => read(metric, readings.get(id)));
  const known = all.filter(({ value }) => value !== undefined);
  if (!known.length) return null;
  const sum = (/** @type {"value" | "ceiling"} */ key) => known.reduce((sum, one) => sum + (one[key] ?? NaN), 0);
  const covered = count(known.length, "device");
  if (metric === UTILIZATION) return { value: metric.format(sum("value") / known.length), note: `mean of ${covered}` };
  const room = sum("ceiling") ? `of ${metric.format(sum("ceiling"))}` : "in all";
  return { value: metric.format(sum("value")), note: known.length < all.length ? `${room} on ${covered}` : room };
}
