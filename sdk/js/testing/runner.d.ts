// The parts of Node that unit tests use, without types. Installing @types/node would offer its globals to the plugin.

declare module "node:assert/strict";
declare module "node:module";
declare module "node:test";

interface ImportMeta {
  url: string;
}
