let unsaved = false;

/** The editor says here whether it holds changes, so that the rest of the page can ask before they are passed over. */
export function setUnsaved(value: boolean): void {
  unsaved = value;
}

/** Asks only if there are unsaved changes. */
export function despiteUnsaved(question: string): boolean {
  return !unsaved || confirm(`The definition has unsaved changes. ${question}`);
}

export function mayLeave(): boolean {
  return despiteUnsaved("Leave, and lose them?");
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
