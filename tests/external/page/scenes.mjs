// What a user should see of each daemon that page.rs sets up.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";

const card = (index) => `[data-device="${index}"]`;

async function assertFitsPhone(page) {
  await page.setViewportSize({ width: 340, height: 700 });
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page scrolls sideways");
}

export async function wholeNode({ page, url, sees }) {
  const response = await page.goto(url);
  assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  await sees("header", "simulated");
  await sees("#summary", /Failing.*8 of 8/);
  await sees("#summary", /all_caps.*3\.60 kW/);
  await sees("#incidents", "thermal on device 5");
  await sees(card(5), /fail.*103 °C.*simulated.*throttled: thermal/);
  await sees(card(7), /0%.*12 MiB.*62 W.*34 °C/);
  await sees("#checks li", /thermal.*1 fail, 7 pass/);
  await sees("#diagnostics li", /parameters.*device 5: /);

  await sees("#jobs li", /running<img src=x onerror=alert\(1\)>\\u\{202e\}W+devices 0–2, 4/);
  await sees(`${card(4)} .owner`, "job <img src=x onerror=alert(1)>");
  await sees("#plugins li", "rejected<img src=x onerror=alert(2)>");
  await sees("#plugins pre", "<script>alert(3)</script>");
  assert.equal(await page.locator("main img, main script").count(), 0);

  await page.click(`${card(1)} summary`);
  await page.click("#charted >> text=Power");
  await sees(`${card(1)} figcaption`, "450 W");
  const line = page.locator(`${card(1)} path.line`);
  await page.locator(`${card(1)} path.line[d*="L"]:not([d="${await line.getAttribute("d")}"])`).waitFor();
  await sees(`${card(1)} details[open] .facts`, /SIM-0001.*5000001 · 24 GiB/);

  for (const link of await page.locator("footer a").evaluateAll((links) => links.map(({ href }) => href))) {
    assert.equal((await page.request.get(link)).status(), 200, link);
  }
  const background = () => page.evaluate(() => document.body.computedStyleMap().get("background-color").toString());
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await assertFitsPhone(page);
}

export async function outages({ page, url, sees, cue }) {
  await page.goto(url);
  await sees(card(1), /51%.*2 GiB.*210 W.*41 °C/);
  assert.doesNotMatch(await page.innerText("body"), /simulated/);
  for (const [down, up, power] of [
    ["hang", "resume", "210 W"],
    ["stop", "start", "123 W"],
  ]) {
    await cue(down);
    await sees("#outage", "The daemon does not answer");
    assert.match(await page.innerText(card(1)), /unknown/);
    assert.doesNotMatch((await page.locator("#summary, .figures").allInnerTexts()).join(), /\d/);
    assert.doesNotMatch(await page.innerText("main"), /pass|running/);
    await cue(up);
    await sees(`${card(1)} .figures`, power);
    assert(await page.isHidden("#outage"));
  }
  await cue("unplug");
  await sees(`${card(1)} .title`, "lost");
  await sees("#summary", /1 of 2.*200 Wof 300 W on 1 device/);
  assert.doesNotMatch(await page.innerText(`${card(1)} .figures`), /\d/);
}

export async function manyDevices({ page, url, sees }) {
  await page.clock.install();
  await page.goto(url);
  await sees(card(63), "62 W");
  const paths = [];
  page.on("request", (request) => paths.push(new URL(request.url()).pathname));
  const asked = (name) => paths.filter((path) => path.endsWith(name)).length;
  while (asked("latest") < 12) await page.waitForRequest(/latest/);
  assert(asked("history") > 0 && asked("history") < 48, `only charts in sight need a past: ${paths}`);
  assert(paths.length - asked("history") <= 6 * (asked("latest") + 1), `requests grow with the devices: ${paths}`);

  // Headless tabs are never hidden.
  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  await hide(true);
  await sees("header", "not live");
  paths.length = 0;
  await page.clock.runFor(60_000);
  assert.doesNotMatch(await page.innerText("#summary"), /\d/);
  assert.deepEqual(paths, []);
  await hide(false);
  await sees("#summary", "64 of 64");
  await assertFitsPhone(page);
}

export async function partitions({ page, url, sees }) {
  await page.goto(url);
  await sees("#summary", "1 of 1up, with 2 partitions");
  await sees(`${card(0)} .partitions li`, /^2.*–.*iB/);
  assert.equal(await page.locator(".device").count(), 1);
  await page.click("summary");
  await sees(".facts", "Utilizationunsupported");
  await assertFitsPhone(page);
}

export async function noDevices({ page, url, sees }) {
  await page.goto(url);
  await sees("#devices", /No devices were found.*amdgpu.*try --demo/);
  assert.doesNotMatch(await page.innerText("#summary"), /0 W|0%/);
}

export async function prefix({ page, url, sees }) {
  const strays = [];
  const proxy = http.createServer((request, response) => {
    if (!request.url.startsWith("/nodes/7/")) return strays.push(request.url) && response.writeHead(404).end();
    http.get(url + request.url.slice("/nodes/7/".length), (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  await page.goto(`http://127.0.0.1:${proxy.address().port}/nodes/7/`);
  await sees("#summary", "8 of 8");
  await page.click("footer >> text=/healthz");
  await sees("body", /^ok\s*$/);
  // Chromium looks for an icon of its own accord on a page that names none.
  assert.deepEqual(strays.filter((path) => path !== "/favicon.ico"), []);
}

export async function token({ page, url, sees }) {
  const submit = async (text) => {
    await page.fill("#token", text);
    await page.press("#token", "Enter");
  };
  await page.goto(url);
  await submit("some-other-token");
  await sees("#login", "That token was refused");
  assert(await page.isHidden("main"));
  await submit("the-token-of-this-test");
  await sees("#summary", "8 of 8");
  await page.reload();
  await sees("#summary", "8 of 8");
  assert.equal(page.url(), url);
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });
}
