import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { promisify } from "node:util";
import { cacheFolder, findProgram } from "../../src/embedded/find-program.ts";
import { addToPath, JAVA, MAVEN, say } from "./programs.ts";

const run = promisify(execFile);

const COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";

/** These flags make a JVM start fast and use little CPU, which suits a small machine. */
export const LEAN_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/** The build does not copy Java files, so this looks in the source folder even when it runs from dist/. */
export function javaSource(name: string): string {
  return join(import.meta.dirname.replace(/[/\\]dist(?=[/\\]test[/\\]support$)/, ""), name);
}

/**
 * Puts Java on PATH, and gives a class path with these `group:artifact:version`s and their dependencies. Maven fetches
 * them into the cache once. With `:type:classifier`, it fetches that archive alone.
 */
export async function mavenClassPath(artifacts: readonly string[]): Promise<string> {
  await addToPath(JAVA);
  const cache = join(cacheFolder(), "jars");
  const folder = join(cache, createHash("sha256").update(artifacts.join()).digest("hex").slice(0, 16));
  if (!existsSync(folder)) await fetchJars(artifacts, cache, folder);
  return join(folder, "*");
}

async function fetchJars(artifacts: readonly string[], cache: string, folder: string): Promise<void> {
  const maven = await findProgram(MAVEN, say);
  say(`Fetching ${artifacts.join(", ")} with Maven`);
  await mkdir(cache, { recursive: true });
  const project = await mkdtemp(join(cache, "fetching-"));
  try {
    await writeFile(join(project, "pom.xml"), pomOf(artifacts));
    const args = ["--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DincludeScope=runtime", "-DoutputDirectory=jars"];
    // Two Maven processes can corrupt a local repository that they share.
    args.push("-Dmaven.repo.local=repository");
    const jvm = [...LEAN_JVM, ...(await trustStoreFlags(project)), process.env.MAVEN_OPTS ?? ""];
    const env = { ...process.env, ...maven.env, MAVEN_OPTS: jvm.join(" ") };
    await run(join(maven.bin, "mvn"), args, { cwd: project, env }).catch((error: Error & { stdout?: string }) => {
      throw new Error(`Maven could not fetch the jars.\n${error.stdout || error.message}`);
    });
    // Two processes may fetch at once. The first to finish keeps its folder.
    await rename(join(project, "jars"), folder).catch((error: unknown) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(project, { recursive: true, force: true });
  }
}

/** A fetched Java does not have the system's CA certificates, so Maven gets the ones that Node trusts. */
async function trustStoreFlags(project: string): Promise<string[]> {
  if (!(await addToPath(JAVA)).bin.startsWith(cacheFolder())) return [];
  const { NODE_EXTRA_CA_CERTS } = process.env;
  const extra = NODE_EXTRA_CA_CERTS ? await readFile(NODE_EXTRA_CA_CERTS, "utf8") : "";
  await writeFile(join(project, "trusted.pem"), [...rootCertificates, extra].join("\n"));
  await run("java", [...LEAN_JVM, javaSource("TrustStore.java"), "trusted.pem", "trusted.jks"], { cwd: project });
  return ["-Djavax.net.ssl.trustStore=trusted.jks"];
}

function pomOf(artifacts: readonly string[]): string {
  return `<project><modelVersion>4.0.0</modelVersion>${coordinates("syncflow:jars:1")}<dependencies>
${artifacts.map((artifact) => `<dependency>${coordinates(artifact)}</dependency>`).join("\n")}
</dependencies></project>`;
}

function coordinates(artifact: string): string {
  const [group, name, version, type, classifier] = artifact.split(":");
  const named = `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;
  const alone = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>";
  return type ? `${named}<type>${type}</type><classifier>${classifier}</classifier>${alone}` : named;
}
