import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

const COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";

/** For a JVM that shares a small machine: it starts fast and compiles little. */
export const LEAN_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/** A class path of these `group:artifact:version`s and all they need, fetched by Maven once into the user's cache. */
export async function mavenClassPath(artifacts: readonly string[]): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "syncflow", "jars");
  const folder = join(cache, createHash("sha256").update(artifacts.join()).digest("hex").slice(0, 16));
  if (!existsSync(folder)) await fetchJars(artifacts, cache, folder);
  return join(folder, "*");
}

async function fetchJars(artifacts: readonly string[], cache: string, folder: string): Promise<void> {
  console.error(`Fetching ${artifacts.join(", ")} with Maven.`);
  await mkdir(cache, { recursive: true });
  const project = await mkdtemp(join(cache, "fetching-"));
  try {
    await writeFile(join(project, "pom.xml"), pomOf(artifacts));
    const args = ["--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DincludeScope=runtime", "-DoutputDirectory=jars"];
    const env = { ...process.env, MAVEN_OPTS: `${process.env.MAVEN_OPTS ?? ""} ${LEAN_JVM.join(" ")}` };
    await promisify(execFile)("mvn", args, { cwd: project, env }).catch((error: Error & { stdout?: string }) => {
      throw new Error(`Maven failed. These tests need Java 17 or later and mvn.\n${error.stdout || error.message}`);
    });
    // Two test files may fetch at once; the first to finish wins.
    await rename(join(project, "jars"), folder).catch((error: unknown) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(project, { recursive: true, force: true });
  }
}

function pomOf(artifacts: readonly string[]): string {
  return `<project><modelVersion>4.0.0</modelVersion>${coordinates("syncflow:jars:1")}<dependencies>
${artifacts.map((artifact) => `<dependency>${coordinates(artifact)}</dependency>`).join("\n")}
</dependencies></project>`;
}

function coordinates(artifact: string): string {
  const [group, name, version] = artifact.split(":");
  return `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;
}
