import { formatCount } from "../../lib/counts.ts";

/** Shows a time in the viewer's zone, with its date unless that is today. */
export function formatTime(iso: string): string {
  const at = new Date(iso);
  const time = at.toLocaleTimeString("en-GB");
  return at.toDateString() === new Date().toDateString() ? time : `${at.toLocaleDateString("en-CA")} ${time}`;
}

export function shortList(names: readonly string[], most = 12): string {
  const more = names.length - most;
  return names.slice(0, most).join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
}
