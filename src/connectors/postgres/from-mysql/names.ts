import { type Naming, spell } from "../../../domain/naming.ts";
import { shortDigest } from "../../../lib/digest.ts";

const NAME_BYTES = 63;

/** Hands out names within one of Postgres's namespaces. No two are the same, and none is cut by the server. */
export class Namespace {
  readonly #taken: Set<string>;

  constructor(
    private readonly naming: Naming,
    taken: Iterable<string> = [],
  ) {
    this.#taken = new Set(taken);
  }

  has(name: string): boolean {
    return this.#taken.has(this.fitted(name));
  }

  /** `table` is the destination's name already. It goes ahead of `name`, unless that begins with it. */
  take(name: string, table?: string): string {
    const spelled = spell(name, this.naming);
    const whole = table === undefined || spelled.startsWith(`${table}_`) ? spelled : `${table}_${spelled}`;
    let free = shortened(whole);
    for (let number = 2; this.#taken.has(free); number++) free = shortened(`${whole}_${number}`);
    this.#taken.add(free);
    return free;
  }

  fitted(name: string): string {
    return shortened(spell(name, this.naming));
  }
}

function shortened(name: string): string {
  if (Buffer.byteLength(name) <= NAME_BYTES) return name;
  const suffix = `_${shortDigest(name).slice(0, 8)}`;
  const stem = Array.from(name);
  while (Buffer.byteLength(stem.join("") + suffix) > NAME_BYTES) stem.pop();
  return stem.join("") + suffix;
}
