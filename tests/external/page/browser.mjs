// browser.mjs SCENE ADDRESS: plays a scene in Chromium. Any script error, breach of the page's policy, dialog or
// request to another host fails it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import * as scenes from "./scenes.mjs";

// Unlike import, require looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");
const [scene, address] = process.argv.slice(2);

const executablePath = process.env.PATH.split(":")
  .map((folder) => `${folder}/chromium`)
  .find(existsSync);
assert(executablePath, "there is no chromium on PATH; run scripts/install-browser-tools");
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
page.setDefaultTimeout(120_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(request.url()));

/** Waits until an element shows a text. */
const sees = (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor();

/** Has the test do something to the daemon. */
async function cue(name) {
  console.log(name);
  await once(process.stdin, "data");
}

try {
  await scenes[scene]({ page, url: `http://${address}/`, sees, cue });
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.innerText("body"));
  throw error;
} finally {
  await browser.close();
  process.stdin.destroy();
}
