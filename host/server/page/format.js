// Base units as people read them.

/** @import {Owner} from "./types.js" */

export const ABSENT = "–";

export const percent = (/** @type {number} */ ratio) => `${Math.round(ratio * 100)}%`;
export const celsius = (/** @type {number} */ degrees) => `${Math.round(degrees)} °C`;
export const megahertz = (/** @type {number} */ hertz) => `${Math.round(hertz / 1e6)} MHz`;

/** @param {number} value */
export const watts = (value) => (value < 1000 ? `${Math.round(value)} W` : `${(value / 1000).toFixed(2)} kW`);

/** @param {number} value */
export function bytes(value) {
  const power = value >= 2 ** 40 ? 4 : value >= 2 ** 30 ? 3 : 2;
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${["MiB", "GiB", "TiB"][power - 2]}`;
}

/**
 * For a field that the page does not know.
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  const format = new Map(Object.entries({ ratio: percent, celsius, watts })).get(unit);
  if (format) return format(value);
  if (unit === "bytes" && value >= 2 ** 20) return bytes(value);
  const number = value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
  return `${number} ${unit.replaceAll("_", " ")}`.trim();
}

/** @param {number} seconds */
export function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(seconds / 3600);
  const days = Math.floor(seconds / 86400);
  if (days > 0) return `${days} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min` : `${Math.max(0, Math.round(seconds))} s`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Such as `devices 0, 2–4`.
 * @param {number[]} indexes
 */
export function deviceList(indexes) {
  const all = new Set(indexes);
  const firsts = [...all].filter((index) => !all.has(index - 1)).sort((a, b) => a - b);
  const ranges = firsts.map((first) => {
    let last = first;
    while (all.has(last + 1)) last++;
    return last === first ? first : `${first}–${last}`;
  });
  return `${all.size === 1 ? "device" : "devices"} ${ranges.join(", ")}`;
}

/** @param {Owner} owner */
export function ownerName({ job, user, partition, pod, namespace, container }) {
  const path = [namespace, pod, container].filter(Boolean).join("/");
  return [job && `job ${job}`, path && `pod ${path}`, user, partition].filter(Boolean).join(" · ");
}
