// Holds a value against its WIT type before it goes to the host, since the bindings crash on a wrong one.

import { encodeText } from "./text.js";

/**
 * Returns the value in the form that the bindings take, or throws a TypeError that names the wrong part.
 * @template T
 * @typedef {(value: any, name: string) => T} Shape
 */

/**
 * @param {unknown} value
 * @param {string} wanted
 * @param {string} name
 * @returns {never}
 */
export function refuse(value, wanted, name) {
  const shown = typeof value === "string" ? JSON.stringify(value.slice(0, 40)) : describe(value);
  throw new TypeError(`${name} must be ${wanted}, and is ${shown}`);
}

/** @param {unknown} value */
function describe(value) {
  if (Array.isArray(value)) return `a list of ${value.length}`;
  if (value instanceof Promise) return "a promise, which the host cannot wait for";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}

/** @type {Shape<string>} */
export const string = (value, name) =>
  typeof value === "string" ? value.toWellFormed() : refuse(value, "a string", name);

/** @type {Shape<number>} */
export const number = (value, name) =>
  ["number", "bigint", "boolean"].includes(typeof value) ? Number(value) : refuse(value, "a number", name);

/** @type {Shape<boolean>} */
export const boolean = (value, name) => (typeof value === "boolean" ? value : refuse(value, "true or false", name));

/**
 * @param {number} bits
 * @returns {Shape<number>}
 */
export function unsigned(bits) {
  const highest = 2 ** bits - 1;
  return (value, name) => {
    const fits = Number.isInteger(value) && value >= 0 && value <= highest;
    return fits ? value : refuse(value, `a whole number from 0 to ${highest}`, name);
  };
}

/**
 * The bindings take a `u32` as signed, and would cut the node's index down to 2³¹ - 1.
 * @type {Shape<number>}
 */
export const u32 = (value, name) => unsigned(32)(value, name) | 0;

/**
 * @template {string} Case
 * @param {Case[]} cases
 * @returns {Shape<Case>}
 */
export function oneOf(...cases) {
  return (value, name) => (cases.includes(value) ? value : refuse(value, `one of ${cases.join(", ")}`, name));
}

/**
 * @template T
 * @param {Shape<T>} shape
 * @param {NoInfer<T>} fallback What null and undefined stand for.
 * @returns {Shape<T>}
 */
export function orElse(shape, fallback) {
  return (value, name) => (value == null ? fallback : shape(value, name));
}

/**
 * @template T
 * @param {Shape<T>} shape
 * @returns {Shape<T | null>}
 */
export function optional(shape) {
  return (value, name) => (value == null ? null : shape(value, name));
}

/**
 * @template T
 * @param {Shape<T>} shape
 * @param {number} [length]
 * @returns {Shape<T[]>}
 */
export function listOf(shape, length) {
  return (value, name) => {
    const isList = Array.isArray(value) || ArrayBuffer.isView(value);
    const items = isList ? Array.from(/** @type {unknown[]} */ (value)) : refuse(value, "a list", name);
    if (length !== undefined && items.length !== length) refuse(items, `a list of ${length}`, name);
    return items.map((item, at) => shape(item, `${name}[${at}]`));
  };
}

/** A list of names with their values, which may be left out. */
export const pairs = /** @type {Shape<Wit.Pairs>} */ (orElse(listOf(listOf(string, 2)), []));

/** A list of strings, which may be left out. */
export const strings = orElse(listOf(string), []);

/**
 * @template {Record<string, Shape<unknown>>} Parts
 * @param {Parts} parts
 * @returns {Shape<{ [Key in keyof Parts]: ReturnType<Parts[Key]> }>}
 */
export function record(parts) {
  return (value, name) => {
    if (typeof value !== "object" || value === null || value instanceof Promise) refuse(value, "an object", name);
    const entries = Object.entries(parts).map(([key, shape]) => [key, shape(value[key], `${name}.${key}`)]);
    return /** @type {any} */ (Object.fromEntries(entries));
  };
}

/**
 * Checks what a plugin's method has returned. An error says where the method is, since it is no longer on the stack.
 * @template T
 * @param {Function & { fileName?: string, lineNumber?: number }} method
 * @param {unknown} value
 * @param {Shape<T>} shape
 */
export function returned(method, value, shape) {
  try {
    return shape(value, `${method.name}()`);
  } catch (error) {
    if (error instanceof Error && method.fileName) {
      error.stack = `at ${method.name} (${method.fileName}:${method.lineNumber})`;
    }
    throw error;
  }
}

/** @type {Shape<Uint8Array>} */
export function bytes(value, name) {
  if (value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return Uint8Array.from(listOf(unsigned(8))(value, name));
  return typeof value === "string" ? encodeText(value) : refuse(value, "a string or a Uint8Array", name);
}

/**
 * The bindings read a `u32` as signed, so this mends those that can reach 2³¹: the node's index, and an event's code.
 * @template T
 * @param {T} value What the host has given.
 */
export function mendUnsigned(value) {
  /** @type {any} */
  const parts = value;
  if (typeof parts !== "object" || parts === null || typeof parts[0] === "number") return value;
  for (const key of Object.keys(parts)) {
    if ((key === "index" || key === "code") && parts[key] < 0) parts[key] >>>= 0;
    else mendUnsigned(parts[key]);
  }
  return value;
}

/**
 * One of the host's modules, with functions that check their arguments.
 * @template {object} Module
 * @param {Module} module
 * @param {Record<string, Record<string, Shape<unknown>>>} signatures
 * @returns {Module}
 */
export function checked(module, signatures) {
  /** @type {any} */
  const wrapped = { ...module };
  for (const [name, parameters] of Object.entries(signatures)) {
    const call = wrapped[name];
    const shapes = Object.entries(parameters);
    wrapped[name] = (/** @type {unknown[]} */ ...values) =>
      mendUnsigned(call(...shapes.map(([parameter, shape], at) => shape(values[at], parameter))));
  }
  return wrapped;
}
