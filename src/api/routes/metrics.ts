import { route, type Route } from "../route.ts";

export const metricsRoutes: readonly Route[] = [
  route(
    { method: "GET", path: "/metrics", summary: "Metrics for Prometheus", mediaType: "text/plain" },
    async ({ service }) => {
      // On demand: a node that nobody scrapes has no need of the library or its monitors.
      const { scrape } = await import("../../runtime/metrics.ts");
      const { text, contentType } = await scrape(service);
      return new Response(text, { headers: { "Content-Type": contentType } });
    },
  ),
];
