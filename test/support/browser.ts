import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { cleanUp } from "./cleanup.ts";

function findChromium() {
  const candidates = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));
  const found = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));
  if (!found) throw new Error("The browser tests need Chromium: install it, or put its path in CHROMIUM.");
  return found;
}

/** A page in a browser of its own. An uncaught error or a breach of the security policy fails the test. */
export async function openPage(url: string) {
  const browser = await chromium.launch({ executablePath: findChromium() });
  const complaints: string[] = [];
  cleanUp(() => browser.close().then(() => expect(complaints).toEqual([])));
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && complaints.push(line.text()));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" || complaints.push(dialog.message()), dialog.accept()));
  await page.goto(url);
  return {
    page,
    press: (name: string) => page.getByRole("button", { name, exact: true }).click(),
    follow: (name: string) => page.getByRole("link", { name }).first().click(),
    shows: (text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    lit: (state: string) => page.locator(`[data-state="${state}"].active`).waitFor(),
  };
}
