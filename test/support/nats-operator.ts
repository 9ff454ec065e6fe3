import { nkeys } from "@nats-io/transport-node";
import { startNats } from "./nats.ts";

type KeyPair = ReturnType<typeof nkeys.createUser>;

const UNLIMITED = { subs: -1, data: -1, payload: -1 };
const base64url = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

function jwt(issuer: KeyPair, subject: KeyPair, nats: object, more = {}): string {
  const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { ...nats, version: 2 }, ...more };
  const signed = `${base64url({ typ: "JWT", alg: "ed25519-nkey" })}.${base64url(claims)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
}

/** A nats-server that trusts an operator, as hosted ones do. `credentials` gives the .creds file of a new user. */
export async function startOperatorNats() {
  const [operator, system, account] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createAccount()];
  const accountJwt = (key: KeyPair, storage = {}) =>
    jwt(operator, key, { type: "account", limits: { ...UNLIMITED, conn: -1, wildcards: true, ...storage } });
  const { port } = await startNats({
    configuration: `authorization { timeout: 10 }
    operator: "${jwt(operator, operator, { type: "operator" })}"
    system_account: ${system.getPublicKey()}
    resolver: MEMORY
    resolver_preload {
      ${system.getPublicKey()}: "${accountJwt(system)}"
      ${account.getPublicKey()}: "${accountJwt(account, { disk_storage: -1, streams: -1, consumer: -1 })}"
    }`,
  });

  function credentials(claims = {}): string {
    const user = nkeys.createUser();
    const block = (name: string, text: string) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
    return [
      block("NATS USER JWT", jwt(account, user, { type: "user", ...UNLIMITED }, claims)),
      block("USER NKEY SEED", Buffer.from(user.getSeed()).toString()),
    ].join("\n");
  }
  return { url: `nats://127.0.0.1:${port}`, credentials };
}
