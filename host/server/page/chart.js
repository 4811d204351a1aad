// Draws a trend from zero up, with a gap wherever there was no reading.

/** @import {Metric} from "./metrics.js" */
/** @import {Point} from "./trends.js" */
import { element, withAttributes } from "./dom.js";
import { span } from "./format.js";
import { WINDOW_SECONDS } from "./trends.js";

const HEIGHT = 100;

/**
 * @param {Point[]} points
 * @param {number} now
 * @param {Metric} metric
 * @param {{ceiling: number | undefined, absence: string | undefined}} reading
 */
export function chart(points, now, metric, { ceiling, absence }) {
  const top = Math.max(ceiling ?? 0, ...points.map(({ value }) => value));
  /** @type {string[][]} */
  const stretches = [];
  for (const { time, value, joined } of points) {
    if (!joined || !stretches.length) stretches.push([]);
    const x = WINDOW_SECONDS + time - now;
    const y = HEIGHT * (1 - value / (top || 1));
    stretches.at(-1)?.push(`${x.toFixed(1)} ${y.toFixed(1)}`);
  }
  const lines = stretches.map((stretch) => `M${stretch.join("L")}`);
  const areas = lines.map((line) => `${line}V${HEIGHT}H${parseFloat(line.slice(1))}Z`);
  const drawing = shape("svg", {
    viewBox: `0 0 ${WINDOW_SECONDS} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${metric.name} in the last ${span(WINDOW_SECONDS)}`,
  });
  drawing.append(shape("path", { class: "area", d: areas.join("") }));
  drawing.append(shape("path", { class: "line", d: lines.join("") }));
  const labels = points.length ? [span(WINDOW_SECONDS), metric.format(top)] : [metric.name, absence ?? "unknown"];
  return element("figure", element("figcaption", ...labels.map((label) => element("span", label))), drawing);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  return withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}
