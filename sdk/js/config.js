// Holds the sidecar's [config] table against a plugin's defaults, at every depth.

/**
 * The type of a setting: the name of a plain type, a list that holds its items' type, or a table that holds the type of
 * each key. In a table, "*" stands for every other key.
 * @typedef {"string" | "number" | "boolean" | "any" | ListType | TableType} Type
 */

/** @typedef {{ readonly length: 1, readonly 0: Type }} ListType */
/** @typedef {{ readonly [key: string]: Type }} TableType */

/** @param {unknown} value */
function kindOf(value) {
  if (Array.isArray(value)) return "list";
  return typeof value === "object" ? "table" : typeof value;
}

/**
 * @param {unknown} example
 * @returns {Type}
 */
function typeOf(example) {
  if (example == null) return "any";
  if (Array.isArray(example)) return [sharedType(example)];
  if (typeof example !== "object") return /** @type {Type} */ (typeof example);
  const entries = Object.entries(example).map(([key, value]) => [key, typeOf(value)]);
  return { "*": sharedType(Object.values(example)), ...Object.fromEntries(entries) };
}

/**
 * The type that all the examples have, if there is one.
 * @param {unknown[]} examples
 * @returns {Type}
 */
function sharedType(examples) {
  const kinds = new Set(examples.map((example) => (example == null ? "any" : kindOf(example))));
  if (kinds.size !== 1 || kinds.has("any")) return "any";
  if (kinds.has("list")) return [sharedType(examples.flat())];
  if (!kinds.has("table")) return typeOf(examples[0]);
  const entries = examples.flatMap((table) => Object.entries(/** @type {object} */ (table)));
  /** @param {string} key */
  const valuesAt = (key) => entries.filter(([own]) => own === key).map(([, value]) => value);
  return { "*": "any", ...Object.fromEntries(entries.map(([key]) => [key, sharedType(valuesAt(key))])) };
}

/**
 * @param {any} value
 * @param {Type} type
 * @param {string} name
 * @returns {string | undefined}
 */
function problemWith(value, type, name) {
  if (type === "any") return undefined;
  const wanted = typeof type === "string" ? type : kindOf(type);
  if (kindOf(value) !== wanted) return `${name} must be a ${wanted}`;
  if (typeof type === "string") return undefined;
  if (!Array.isArray(type)) return problemInTable(value, /** @type {Record<string, Type>} */ (type), `${name}.`);
  return /** @type {unknown[]} */ (value).map((item, at) => problemWith(item, type[0], `${name}[${at}]`)).find(Boolean);
}

/**
 * @param {object} table
 * @param {Record<string, Type>} types
 * @param {string} prefix
 */
function problemInTable(table, types, prefix) {
  for (const [key, value] of Object.entries(table)) {
    const type = Object.hasOwn(types, key) ? types[key] : types["*"];
    if (!type) return `unknown key ${prefix}${key}; the keys are: ${Object.keys(types).join(", ") || "none"}`;
    const problem = problemWith(value, type, prefix + key);
    if (problem) return problem;
  }
  return undefined;
}

/**
 * Says what is wrong with the settings, if anything is.
 * @param {object} settings
 * @param {object} defaults
 * @param {object} declaredTypes
 */
export function problemWithConfig(settings, defaults, declaredTypes) {
  const implied = Object.entries(defaults).map(([key, value]) => [key, typeOf(value)]);
  return problemInTable(settings, { ...Object.fromEntries(implied), ...declaredTypes }, "");
}
