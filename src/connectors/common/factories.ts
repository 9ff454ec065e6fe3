import type { Destination } from "../../domain/destination.ts";
import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity, SourceDefinition } from "../../domain/pipeline.ts";
import type { Source } from "../../domain/source.ts";
import { parseServerUrl } from "../../lib/url.ts";
import type { Connector, Programs, QueueRole } from "./connector.ts";
import { createRecordDestination } from "./records/destination.ts";
import type { RecordOrigin } from "./records/encoder.ts";

interface Endpoints {
  readonly source: SourceDefinition;
  readonly destination: DestinationDefinition;
}

/** Loads every connector's code, so that the factories need not wait. None of them connects to anything. */
export async function createFactories<Settings>(
  connectors: readonly Connector<Settings>[],
  queue: QueueRole<Settings>,
  settings: Settings,
  programs?: Programs,
) {
  const createChangeSink = await queue.loadChangeSink?.();
  const loaded = await Promise.all(
    connectors.map(async (connector) => ({
      ...connector,
      createSource: await connector.source?.load(programs),
      createDestination: await connector.destination?.load(),
      createSink: await connector.recordSink?.load(),
    })),
  );
  const find = ({ url }: { readonly url: string }) =>
    loaded.find(({ schemes }) => schemes.includes(parseServerUrl(url).scheme));

  function originOf({ instance }: PipelineIdentity, source: SourceDefinition): RecordOrigin {
    const url = parseServerUrl(source.url);
    return { instance, connector: url.scheme, database: null, ...find(source)?.source?.recordOrigin?.(url) };
  }

  return {
    /** Fills in what the connectors assume where the definition is silent, such as the destination's schema. */
    withDefaults({ source, destination }: Endpoints): Endpoints {
      const role = find(source)?.source ?? unsupported("source", source.url);
      const schema =
        destination.schema ?? find(destination)?.destination?.defaultSchema?.(parseServerUrl(destination.url), role);
      return {
        source: role.withDefaults?.(source) ?? source,
        destination: schema === undefined ? destination : { ...destination, schema },
      };
    },
    source(identity: PipelineIdentity, { source, destination }: Endpoints): Source {
      const create = find(source)?.createSource ?? unsupported("source", source.url);
      return create(identity, source, find(source) === find(destination));
    },
    destination(identity: PipelineIdentity, { source, destination }: Endpoints): Destination {
      const { createSink, createDestination } = find(destination) ?? {};
      const sameEngine = find(source) === find(destination);
      const database = find(source)?.source?.schemaIsDatabase ? parseServerUrl(source.url).database : undefined;
      if (!createSink)
        return (createDestination ?? unsupported("destination", destination.url))(
          identity,
          destination,
          sameEngine,
          database,
        );
      return createRecordDestination(createSink(identity, destination, settings), originOf(identity, source));
    },
    /** Where the broker also publishes every change as a record. Null if it does not. */
    changeTopic(identity: PipelineIdentity, { source, destination }: Endpoints): Destination | null {
      const sink = createChangeSink?.(identity, settings);
      // If the destination is the change topic itself, publishing there again would send each record twice.
      if (!sink || find(destination)?.createSink?.(identity, destination, settings).identity === sink.identity)
        return null;
      return createRecordDestination(sink, originOf(identity, source));
    },
  };
}

function unsupported(side: Side, url: string): never {
  const message = `this build has no ${side} for ${parseServerUrl(url).scheme}://.`;
  throw new FlowError(`${side}.scheme`, message, "Upgrade SyncFlow, or change the URL.");
}
