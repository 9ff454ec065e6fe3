import { useEffect, useState } from "preact/hooks";
import type { Failure } from "../../client/failure.ts";
import type { SourceListing } from "../../domain/source-listing.ts";
import { isTablePattern } from "../../domain/table-name.ts";
import { client, toFailure } from "../state/api.ts";
import { unlessEmpty } from "./draft/paths.ts";
import type { Editing } from "./editing.ts";

/** The list of the source that the draft names now. */
export interface Listed {
  readonly listing?: SourceListing | undefined;
  readonly failure?: Failure | undefined;
  readonly loading: boolean;
  readonly load: () => void;
}

/** It asks only when told to, or for a stored URL: a half-typed one could take its password to the wrong host. */
export function useListing({ draft, stored }: Editing): Listed {
  const { url, tables } = draft.definition.source;
  const [asked, setAsked] = useState<{ url: string }>();
  const [reply, setReply] = useState<{ url: string; listing?: SourceListing; failure?: Failure; loading?: true }>();
  const isWanted = url.trim() !== "" && (url === asked?.url || url === stored?.definition.source.url);

  useEffect(() => {
    if (!isWanted) return undefined;
    const obsolete = new AbortController();
    const settle = (found: object): void => {
      if (!obsolete.signal.aborted) setReply({ url, ...found });
    };
    setReply((last) => ({ url, listing: last?.url === url ? last.listing : undefined, loading: true }));
    const source = { url, tables: unlessEmpty(tables?.filter(isTablePattern)) };
    client.sourceTables({ id: stored?.definition.id, source, signal: obsolete.signal }).then(
      (listing) => settle({ listing }),
      (error: unknown) => settle({ failure: toFailure(error) }),
    );
    return () => obsolete.abort();
  }, [asked, isWanted && url]);

  const current = isWanted && reply?.url === url ? reply : undefined;
  return { ...current, loading: current?.loading === true, load: () => setAsked({ url }) };
}
