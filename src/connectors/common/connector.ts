import type * as Schema from "effect/Schema";
import type { Destination } from "../../domain/destination.ts";
import { toFlowError } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity, SourceDefinition } from "../../domain/pipeline.ts";
import type { Broker, EmbeddedBroker } from "../../domain/queue.ts";
import type { RecordSink } from "../../domain/record.ts";
import type { Source } from "../../domain/source.ts";
import type { ServerUrl } from "../../lib/url.ts";

/**
 * All that the rest of SyncFlow knows of a connector. Commands that only read a file import every descriptor, so a
 * descriptor imports no driver: its `load` functions do that when the service starts.
 */
export interface Connector<Settings = unknown> {
  /** Without `://`. */
  readonly schemes: readonly string[];
  /** Adds to a URL without a password the one that the engine's own client would find in this process's environment. */
  withOwnPassword?(url: string): Promise<string>;
  /** Replaces the paths of files that hold secrets with their content. Only a command does so, never the service. */
  withOwnFiles?(destination: DestinationDefinition): Promise<DestinationDefinition>;
  readonly source?: SourceRole;
  /** A connector writes either tables or records, so it has `destination` or `recordSink`. */
  readonly destination?: DestinationRole;
  readonly recordSink?: RecordSinkRole<Settings>;
  readonly queue?: QueueRole<Settings>;
  readonly settings?: SettingsSection;
}

/** A field of a pipeline's source or destination that only some connectors take. */
export interface Option {
  readonly schema: Schema.Codec<unknown, unknown>;
  /**
   * A secret is shown as `***`, and an edit that sends `***` back keeps the stored value. One that is `sent` to the
   * server is kept only for the same server, and if it is an object, each of its values is a secret of its own. A `url` is
   * that of another server, and has the secrets that any URL has.
   */
  readonly secret?: boolean | "sent" | "url";
  /** The fix for a pipeline that gives the option to another connector. The default is "Remove it." */
  readonly fixIfMisplaced?: string;
}

/** Finds or fetches the programs that connectors run. */
export interface Programs {
  pgDump(leastMajor: number): Promise<ExternalProgram>;
}

export interface ExternalProgram {
  /** Its folder, and what it needs in its environment. */
  readonly bin: string;
  readonly env: Readonly<Record<string, string>>;
}

export interface FieldMistake {
  readonly field: string;
  /** Follows the field's name, as in "is needed for kafka://". */
  readonly message: string;
  readonly fix: string;
}

export interface Role<Definition> {
  readonly options?: Readonly<Record<string, Option>>;
  /** Finds what the options' own schemas cannot, such as a bad parameter in the URL. It connects to nothing. */
  validate?(definition: Definition): FieldMistake | undefined;
}

export interface SourceRole extends Role<SourceDefinition> {
  /** The source keeps its log until the pipeline has read it, so a forgotten pipeline fills the source's disk. */
  readonly hasSlot?: boolean;
  /** The source's tables belong directly to a database, which stands where other sources have a schema. */
  readonly schemaIsDatabase?: boolean;
  /** Its types hold every other engine's values as they are, so it can be the start of a way back to any of them. */
  readonly holdsAllTypes?: boolean;
  withDefaults?(definition: SourceDefinition): SourceDefinition;
  /** The `connector` and `db` of Debezium's envelope. The default is the URL's scheme, and the table's schema. */
  recordOrigin?(url: ServerUrl): { readonly connector: string; readonly database: string | null };
  /** With `sameEngine`, the destination can hold every value of the source, such as MySQL's zero dates. */
  load(
    programs?: Programs,
  ): Promise<(pipeline: PipelineIdentity, definition: SourceDefinition, sameEngine: boolean) => Source>;
}

export interface DestinationRole extends Role<DestinationDefinition> {
  /** For a pipeline that names no schema. With undefined, each table keeps the schema that it has at the source. */
  defaultSchema?(url: ServerUrl, source: SourceRole): string | undefined;
  /** `sourceDatabase` is the one in the URL of a source that has `schemaIsDatabase`. */
  load(): Promise<
    (
      pipeline: PipelineIdentity,
      definition: DestinationDefinition,
      sameEngine: boolean,
      sourceDatabase?: string,
    ) => Destination
  >;
}

export interface RecordSinkRole<Settings> extends Role<DestinationDefinition> {
  load(): Promise<(pipeline: PipelineIdentity, definition: DestinationDefinition, settings: Settings) => RecordSink>;
}

/** A node keeps all its pipelines' queues in one broker: that of the first connector whose `isChosen` is true. */
export interface QueueRole<Settings> {
  /** The broker's name, and the setting that lists its servers, for messages. */
  readonly name: string;
  readonly serversKey: string;
  isChosen(settings: Settings): boolean;
  /** Unless this is null, the node starts the embedded nats-server and passes it to `open`. */
  embeddedServer?(settings: Settings): { readonly maxMemoryBytes?: number } | null;
  open(settings: Settings, embedded?: EmbeddedBroker): Promise<Broker>;
  /** For a broker that also publishes each pipeline's changes as records, whatever the pipeline's destination is. */
  loadChangeSink?(): Promise<(pipeline: PipelineIdentity, settings: Settings) => RecordSink>;
}

/** A connector's keys in the node's settings. `values` holds what the schemas in `keys` decoded. */
export interface SettingsSection<Values extends object = object> {
  readonly keys: Readonly<Record<string, Schema.Codec<unknown, unknown>>>;
  /** The keys that hold comma-separated values. A settings file may give them as lists. */
  readonly lists?: readonly string[];
  /** The keys that must be set because of other values, each with the reason. */
  required?(values: Values): Readonly<Record<string, string>>;
  /** Applies the defaults, and returns the connector's part of the settings. */
  read(values: Values): object;
}

/** Reports the error that `parse` throws as a mistake in the URL. */
export function urlMistake(parse: () => unknown): FieldMistake | undefined {
  try {
    parse();
    return undefined;
  } catch (error) {
    const { message, fix } = toFlowError(error);
    return { field: "url", message, fix };
  }
}
