import type { ConnectorSettings } from "../../connectors/registry.ts";
import type { SyncSettings } from "../../domain/pipeline.ts";
import type { Retention } from "../../domain/queue.ts";

export interface Settings extends ConnectorSettings {
  readonly http: {
    readonly host: string;
    readonly port: number;
    readonly token?: string;
    readonly monitorToken?: string;
  };
  /** An absolute path. The folder may not exist yet. */
  readonly dataDir: string;
  /** Without a URL, the node starts the embedded Postgres. */
  readonly database: { readonly url?: string };
  /** If it is not set, a key is generated and kept in `dataDir`. The same goes for `node.id`. */
  readonly secretKey?: string;
  /** What is encrypted with this is encrypted again with `secretKey` at the start. */
  readonly previousSecretKey?: string;
  readonly node: { readonly id?: string };
  readonly runtime: {
    readonly sync: SyncSettings;
    readonly breaker: { readonly failureThreshold: number; readonly resetTimeoutMs: number };
  };
  readonly replay: Retention;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\]|(::ffff:)?127(\.\d{1,3}){3})$/i.test(host);
}
