import { parseDefinition } from "../../config/definition/parse.ts";
import { keepSecrets } from "../../config/definition/secrets.ts";
import { connectorFor } from "../../connectors/registry.ts";
import { InputError, inputError, type InputIssue } from "../../domain/input-error.ts";
import type { Naming } from "../../domain/naming.ts";
import type { ExistingRows, PipelineDefinition } from "../../domain/pipeline.ts";
import { shortDigest } from "../../lib/digest.ts";
import { parseServerUrl } from "../../lib/url.ts";

export interface SyncChoices {
  readonly id?: string;
  readonly tables?: readonly string[];
  readonly topics?: readonly string[];
  readonly existing?: ExistingRows;
  readonly names?: Naming;
  readonly structure?: "full";
}

// These go into the default id, so that a URL gives the same id with and without its default port. Never change them.
const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  postgres: 5432,
  postgresql: 5432,
  mysql: 3306,
  mariadb: 3306,
};

/** The argument that each field of the definition comes from, for error messages. */
const ARGUMENTS: Readonly<Record<string, string>> = {
  id: "--id",
  "source.url": "the source",
  "source.tables": "--tables",
  "source.topics": "--topics",
  "destination.url": "the destination",
};

/** The pipeline that the arguments describe. Throws an InputError that names the argument at fault. */
export function syncDefinition(source: string, destination: string, choices: SyncChoices): PipelineDefinition {
  const { id, tables, topics, existing, names, structure } = choices;
  try {
    const parsed = parseDefinition({
      id: id ?? "unnamed",
      // The stored pipeline may already name the topics. So validate with a placeholder here, and leave it to
      // `mergeWithStored` to require them.
      source: {
        url: source,
        ...(tables && { tables }),
        ...((topics || readsTopics(source)) && { topics: topics ?? ["*"] }),
      },
      destination: {
        url: destination,
        ...(existing && { existing }),
        ...(names && { names }),
        ...(structure && { structure }),
      },
    });
    const definition = { ...keepSecrets(parsed, null), id: id ?? defaultId(source, destination) };
    const { topics: _placeholder, ...withoutTopics } = definition.source;
    return topics ? definition : { ...definition, source: withoutTopics };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const argumentOf = ({ path }: InputIssue) => ARGUMENTS[path.slice(0, 2).join(".")];
    const issues = error.issues.map((issue) => ({ ...issue, path: [], origin: argumentOf(issue) }));
    throw new InputError(error.code, issues);
  }
}

/**
 * Fields that the arguments leave out keep their stored values. Otherwise a shorter command line could copy more
 * tables than before, or drop a mapping that masks a column.
 */
export function mergeWithStored(given: PipelineDefinition, stored: PipelineDefinition | undefined): PipelineDefinition {
  if (readsTopics(given.source.url) && !(given.source.topics ?? stored?.source.topics))
    throw inputError("pipeline.invalid", "is needed for kafka://", "Name them, as in --topics 'shop.*'.", "--topics");
  return {
    ...stored,
    id: given.id,
    source: { ...stored?.source, ...given.source },
    destination: { ...stored?.destination, ...given.destination },
  };
}

export function hasSlot({ source }: PipelineDefinition): boolean {
  return connectorFor(source.url)?.source?.hasSlot === true;
}

function readsTopics(url: string): boolean {
  return connectorFor(url)?.source?.options?.["topics"] !== undefined;
}

/**
 * The same two databases always give the same id, whatever the credentials and parameters in their URLs. Never change
 * the formula: `sync` would no longer find users' pipelines, and their slots would be left behind.
 */
function defaultId(source: string, destination: string): string {
  const places = [source, destination].map((url) => {
    const { scheme, host, port, database, user } = parseServerUrl(url);
    const machine = host.toLowerCase().replace(/^(127\.0\.0\.1|::1)$/, "localhost");
    return { machine, port: port ?? DEFAULT_PORTS[scheme], database: database ?? user ?? "" };
  });
  const words = places.map(({ database }) => database.toLowerCase().match(/[a-z0-9]+/g) ?? ["db"]);
  const names = words.map((each) => each.join("_").slice(0, 16));
  return `${names.join("-to-")}-${shortDigest(places).slice(0, 8)}`;
}
