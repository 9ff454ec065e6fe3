import { clientOver } from "../../client/client.ts";
import { Connection } from "../../client/connection.ts";
import { Failure } from "../../client/failure.ts";
import { store } from "./store.ts";

/** Sends the stored token, and shows the token page if the API does not accept it. */
export const client = clientOver(
  new Connection(
    { url: location.origin },
    {
      token: () => store.getSnapshot().context.token,
      async onUnauthorized() {
        store.trigger.locked();
        return false;
      },
    },
  ),
);

/** The page's address is the service's, so a network error and a proxy's own error page mean the same here. */
export function toFailure(error: unknown): Failure {
  if (error instanceof Failure && error.code !== "api.unreachable" && error.code !== "api.not-syncflow") return error;
  const fix = "Check that it is running, and try again.";
  return new Failure({ code: "api.unreachable", message: "SyncFlow did not answer.", fix });
}
