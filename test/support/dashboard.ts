import type { Browser, BrowserContextOptions } from "playwright-core";
import { afterEach, beforeAll } from "vitest";
import { launchBrowser, openPage } from "./browser.ts";
import { startService } from "./service.ts";

/** One service and one browser for all the tests of a file. Each test begins with no pipelines. */
export function sharedDashboard() {
  let service: Awaited<ReturnType<typeof startService>>;
  let browser: Browser;
  beforeAll(async () => {
    [service, browser] = await Promise.all([startService(), launchBrowser()]);
  });
  afterEach(async () => {
    const { items } = await service.call("GET", "/api/pipelines");
    for (const { id } of items) await service.request("DELETE", `/api/pipelines/${id}?force=true`);
  });
  return {
    get service() {
      return service;
    },
    /** `address` is a path on the shared service, or the whole URL of another. */
    open: (address = "/", options?: BrowserContextOptions) =>
      openPage(browser, new URL(address, service.url).href, options),
  };
}
