// For scripts/lint-languages and scripts/lint-page, which copy it to where eslint is installed.

import js from "@eslint/js";

const globals = (...names) => ({ globals: Object.fromEntries(names.map((name) => [name, "readonly"])) });

export default [
  js.configs.recommended,
  { languageOptions: globals("console", "performance") },
  // The type checker knows the browser's names.
  { files: ["host/server/page/*.js"], rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
  { files: ["tests/external/page/*.mjs"], languageOptions: globals("document", "Event", "innerWidth", "process", "URL") },
];
