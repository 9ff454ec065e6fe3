export type Method = "GET" | "POST" | "PUT" | "DELETE";

/** A method and a path. Parameters are in braces, as in `GET /api/pipelines/{id}`. */
export type Endpoint = `${Method} /${string}`;

/** In the reply to a delete: what could not be removed, as percent-encoded text. */
export const LEFT_BEHIND = "syncflow-left-behind";
