import { setTimeout as sleep } from "node:timers/promises";
import type { Finding } from "../../../../domain/errors.ts";
import { parseTableName, type TableName } from "../../../../domain/table-name.ts";
import { Wait } from "../../../../domain/waits.ts";
import { readActivity, readLockWait, slotWait, tableLockWait } from "../../activity.ts";
import type { Connection } from "../../connection.ts";
import type { PublicationPlan } from "../publishing/publications.ts";

/** Less than a statement's `lock_timeout`, after which the server no longer says who was in its way. */
const ASK_AFTER_MS = 1000;

/** Names what keeps tables from being published, or a cut from being taken. Those give way and are tried again. */
export class LockWaits {
  readonly #publication: Wait;
  readonly #identity: Wait;
  readonly #cut: Wait;
  #lacksIdentity: TableName | null = null;

  constructor(
    private readonly control: Connection,
    signal: AbortSignal,
  ) {
    [this.#publication, this.#identity, this.#cut] = [new Wait(signal), new Wait(signal), new Wait(signal)];
  }

  /** Awaits the statements that alter a publication on `connection`. */
  async altering(connection: Connection, statements: Promise<void>): Promise<void> {
    let asking: Promise<void> | undefined;
    const timer = setInterval(() => void (asking = this.#ask(connection).catch(() => {})), ASK_AFTER_MS);
    try {
      await statements;
    } finally {
      clearInterval(timer);
      await asking;
    }
  }

  /** `plan` is what is left to do after an attempt. */
  async attempted({ alterations, findings }: PublicationPlan): Promise<void> {
    if (alterations.length === 0) this.#publication.end();
    const table = findings.find(({ code }) => code === "source.identity-waiting")?.table;
    this.#lacksIdentity = table ? parseTableName(table) : null;
    await this.#nameIdentity();
  }

  /** Call it with each poll, and with `Cutter.waiting`. */
  async update(cut: { readonly xid: string | null } | null): Promise<void> {
    if (cut) this.#cut.name(await slotWait(this.control, cut.xid), ASK_AFTER_MS);
    else this.#cut.end();
    await this.#nameIdentity();
  }

  async #nameIdentity(): Promise<void> {
    const cause = this.#lacksIdentity && (await tableLockWait(this.control, "source", this.#lacksIdentity));
    if (cause && this.#lacksIdentity) this.#identity.name(because("its replica identity", cause));
    else this.#identity.end();
  }

  async #ask({ pid }: Connection): Promise<void> {
    const { cause } = await readActivity(this.control, "source", pid);
    if (cause?.code === "source.lock-wait") this.#publication.name(because("the publication", cause), ASK_AFTER_MS);
  }
}

const watchingReads = new WeakSet<Connection>();

/** Names the lock that kept a cut from reading `table`, until it is released. One such table is named at a time. */
export async function nameUntilReadable(control: Connection, table: TableName): Promise<void> {
  if (watchingReads.has(control)) return;
  watchingReads.add(control);
  const wait = new Wait(control.signal);
  for (let cause; (cause = await readLockWait(control, "source", table).catch(() => null));) {
    wait.name(cause);
    await sleep(ASK_AFTER_MS, null, { ref: false });
  }
  wait.end();
  watchingReads.delete(control);
}

function because(what: string, cause: Finding): Finding {
  return { ...cause, message: `${cause.message} SyncFlow needs it to alter ${what}.` };
}
