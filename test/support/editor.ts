import type { sharedDashboard } from "./dashboard.ts";

/** The form for a definition, at `/new` or on a pipeline's Manage page. */
export async function openEditor(dashboard: ReturnType<typeof sharedDashboard>, id?: string) {
  const opened = await dashboard.open(id ? `/pipelines/${id}/manage` : "/new");
  const { page, press, shows } = opened;
  const field = (label: string) => page.getByLabel(label, { exact: true });
  const way = (column: string, name: string) =>
    page.getByRole("radiogroup", { name: `What becomes of ${column}`, exact: true }).getByRole("radio", { name });
  return {
    ...opened,
    field,
    way,
    tick: (name: string) => page.getByRole("checkbox", { name, exact: true }),
    result: page.getByRole("region", { name: "Result" }),
    begin: async (job: "Migrate" | "Report" | "Feed", name: string, source: string, destination: string) => {
      await page.getByRole("radio", { name: job }).check();
      await field("Id").fill(name);
      await field("Source URL").fill(source);
      await field("Destination URL").fill(destination);
    },
    check: (verdict = "The check passed") => press("Check both ends").then(() => shows(verdict)),
    /** What a screen reader says of a field that is marked as wrong. */
    mistakeAt: async (label: string) => {
      const marked = field(label).and(page.locator("[aria-invalid=true]"));
      return page.locator(`[id="${await marked.getAttribute("aria-describedby")}"]`).innerText();
    },
  };
}
