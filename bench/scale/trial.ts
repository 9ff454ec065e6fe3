import { setTimeout as sleep } from "node:timers/promises";
import { Database } from "../database.ts";
import { type CpuSeconds, PARTS, SERVERS, type Site } from "./site.ts";

const ROWS_PER_TABLE = 100;
const TABLES_PER_TRANSACTION = 100;
/** Long enough for pools and caches to release what the first copy used. */
const SETTLE_MS = 15_000;

export interface Size {
  readonly pipelines: number;
  /** In each pipeline. */
  readonly tables: number;
}

export interface Step {
  readonly name: string;
  readonly seconds: number;
  readonly cpu: CpuSeconds;
  readonly residentBytes: number;
  /** The open connections of each server when the step ends. */
  readonly connections: Record<string, number>;
}

/**
 * Measures each step, from first copy to resync, at one size. Each pipeline has a source database, and a schema in the
 * one destination.
 */
export class Trial {
  readonly #ids: string[];

  constructor(
    private readonly site: Site,
    private readonly size: Size,
    private readonly done: (step: Step) => void,
    private readonly signal: AbortSignal,
  ) {
    this.#ids = Array.from({ length: size.pipelines }, (_, index) => `p${index}`);
  }

  async run(idleSeconds: number): Promise<void> {
    const { site, signal } = this;
    await this.#prepare();
    await this.#step("first copy", async () => {
      await this.#forAll(this.site.node.api.start);
      await this.#catchUp();
    });
    await sleep(SETTLE_MS, null, { signal });
    await this.#step("idle", () => sleep(idleSeconds * 1000, null, { signal }));
    await this.#step("a change in every table", async () => {
      await this.#inEachSource((source) => this.#forTables(source, "update t%s set amount = amount + 1 where id = 1"));
      await this.#catchUp();
    });
    await site.node.stop();
    await this.#step(
      "restart",
      async () => {
        await site.node.start();
        await this.#catchUp();
      },
      { syncflow: 0, broker: 0 },
    );
    await this.#step("verify", () => this.#verify());
    await this.#step("resync", async () => {
      await this.#forAll(this.site.node.api.resync);
      await this.#catchUp();
    });
    await this.#verify();
  }

  async #prepare(): Promise<void> {
    const { source, destination, node } = this.site;
    for (const id of this.#ids) await source.run(`create database ${id}`);
    await this.#inEachSource((database) =>
      this.#forTables(
        database,
        `create table t%1$s (id int primary key, name text, amount numeric, at timestamptz);
         insert into t%1$s select n, md5(n::text), n, now() from generate_series(1, ${ROWS_PER_TABLE}) n`,
      ),
    );
    for (const id of this.#ids) {
      const body = { id, source: { url: this.#sourceUrl(id) }, destination: { url: destination.url, schema: id } };
      await node.api.create(body);
    }
  }

  async #step(name: string, work: () => Promise<unknown>, restarted: Partial<CpuSeconds> = {}): Promise<void> {
    const { site } = this;
    const [before, began] = [{ ...site.cpu(), ...restarted }, performance.now()];
    await work();
    const [cpu, seconds] = [site.cpu(), (performance.now() - began) / 1000];
    for (const part of PARTS) cpu[part] -= before[part];
    const connections: Record<string, number> = {};
    for (const server of SERVERS) {
      const count = await site[server].value(`
        select count(*) from pg_stat_activity
        where backend_type in ('client backend', 'walsender') and pid <> pg_backend_pid()`);
      connections[server] = Number(count);
    }
    this.done({ name, seconds, cpu, residentBytes: site.node.residentBytes(), connections });
  }

  async #verify(): Promise<void> {
    for (const { ok, tables } of await this.#forAll(this.site.node.api.verify)) {
      const whole = tables.length === this.size.tables && tables.every(({ rows }) => rows === ROWS_PER_TABLE);
      if (!ok || !whole) throw new Error("a destination differs from its source");
    }
  }

  #catchUp(): Promise<unknown> {
    return this.#forAll((id, options) => this.site.node.api.catchUp(id, { ...options, timeout: "1h" }));
  }

  /** Sends the request to all pipelines at once. */
  #forAll<Reply>(call: (id: string, options: { signal: AbortSignal }) => Promise<Reply>): Promise<Reply[]> {
    return Promise.all(this.#ids.map((id) => call(id, { signal: this.signal })));
  }

  async #inEachSource(work: (source: Database) => Promise<void>): Promise<void> {
    for (const id of this.#ids) {
      const source = await Database.open(this.#sourceUrl(id));
      await work(source).finally(() => source.close());
    }
  }

  #forTables(source: Database, statement: string): Promise<void> {
    return source.run(`do $$ begin
      for n in 1..${this.size.tables} loop
        execute format($sql$${statement}$sql$, n);
        if n % ${TABLES_PER_TRANSACTION} = 0 then commit; end if;
      end loop; end $$`);
  }

  #sourceUrl(id: string): string {
    return new URL(id, this.site.source.url).href;
  }
}
