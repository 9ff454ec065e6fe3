import { appendFile } from "node:fs/promises";
import { FlowError, type Finding, messageOf } from "../../src/domain/errors.ts";
import type { RecordFormat, RecordSender, RecordSink } from "../../src/domain/record.ts";
import { parseServerUrl } from "../../src/lib/url.ts";

/** Appends each change to a file, as a line of JSON. The URL is jsonl://localhost/path/to/file. */
export class JsonLinesSink implements RecordSink {
  readonly format: RecordFormat;
  /** The file's path. */
  readonly identity: string;

  constructor(pipelineId: string, url: string) {
    this.format = { name: pipelineId, keys: "none", tombstones: false, schemas: false };
    this.identity = `/${parseServerUrl(url).database}`;
  }

  async check(): Promise<Finding[]> {
    await this.#append("");
    return [];
  }

  async open(signal: AbortSignal): Promise<RecordSender> {
    return {
      limits: { records: 1000, bytes: 1_000_000 },
      send: async (records) => {
        signal.throwIfAborted();
        // A crash may have cut the last line short, so each batch begins a new one.
        await this.#append(
          `\n${records.map(({ id, value }) => `{"id":"${id}","change":${String(value)}}`).join("\n")}`,
        );
      },
    };
  }

  // The checkpoint moves on once `send` has resolved, so the lines must be on disk by then.
  async #append(text: string): Promise<void> {
    await appendFile(this.identity, text, { flush: true }).catch((error: unknown) => {
      const message = `cannot write ${this.identity}: ${messageOf(error)}.`;
      throw new FlowError("destination.unreachable", message, "Check the path in the URL, and the free space.");
    });
  }
}
