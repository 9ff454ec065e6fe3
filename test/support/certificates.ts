import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { temporaryFolder } from "./cleanup.ts";

const NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/** A private certificate authority. `file` holds its certificate. */
export async function createAuthority() {
  const cwd = await temporaryFolder();
  const openssl = (words: string) => promisify(execFile)("openssl", words.split(" "), { cwd });
  await openssl(`req -x509 ${NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem`);
  let serial = 0;

  /** `name` is as in `IP:127.0.0.1` or `DNS:example.test`. With 0 days, it has expired a second later. */
  async function issue(name: string, days = 2) {
    const id = ++serial;
    await openssl(`req ${NEW_KEY} -subj /CN=server -addext subjectAltName=${name} -keyout ${id}.key -out ${id}.csr`);
    const signing = `-CA ca.pem -CAkey ca.key -set_serial ${id} -days ${days} -copy_extensions copy`;
    await openssl(`x509 -req -in ${id}.csr ${signing} -out ${id}.pem`);
    return { key: await readFile(join(cwd, `${id}.key`)), cert: await readFile(join(cwd, `${id}.pem`)) };
  }
  return { file: join(cwd, "ca.pem"), issue };
}
