// For scripts/lint-languages, which copies it to where eslint is installed.

import js from "@eslint/js";

export default [js.configs.recommended, { languageOptions: { globals: { console: "readonly", performance: "readonly" } } }];
