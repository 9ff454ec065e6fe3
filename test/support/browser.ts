import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";
import { expect } from "vitest";
import { cleanUp } from "./cleanup.ts";
import { findChromium } from "./programs.ts";

export async function launchBrowser(): Promise<Browser> {
  const browser = await chromium.launch(await findChromium());
  cleanUp(() => browser.close());
  return browser;
}

/**
 * Opens a page that shares no storage with others, and accepts each confirmation. An uncaught error or a Content
 * Security Policy violation fails the test.
 */
export async function openPage(browser: Browser, url: string, options?: BrowserContextOptions) {
  const page = await browser.newPage(options);
  const errors: string[] = [];
  cleanUp(() => page.close().then(() => expect(errors).toEqual([])));
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && errors.push(line.text()));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" || errors.push(dialog.message()), dialog.accept()));
  await page.goto(url);
  const visible = (text: string | RegExp) => page.getByText(text).filter({ visible: true }).first();
  return {
    page,
    press: (name: string) => page.getByRole("button", { name, exact: true }).click(),
    follow: (name: string) => page.getByRole("link", { name }).first().click(),
    shows: (text: string | RegExp) => visible(text).waitFor(),
    hides: (text: string | RegExp) => visible(text).waitFor({ state: "hidden" }),
    lit: (state: string) => page.locator(`[data-state="${state}"].active`).waitFor(),
    /** Answers no to the question that `act` brings up, and gives its text. */
    decline: async (act: () => Promise<unknown>) => {
      const listeners = page.listeners("dialog");
      page.removeAllListeners("dialog");
      const asked = page.waitForEvent("dialog").then((dialog) => dialog.dismiss().then(() => dialog.message()));
      const [message] = await Promise.all([asked, act()]);
      for (const listener of listeners) page.on("dialog", listener);
      return message;
    },
  };
}
