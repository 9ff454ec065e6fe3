/** A program that SyncFlow runs, and the names under which each system offers it. */
export interface Program {
  readonly name: string;
  readonly executable: string;
  /** The environment variable that names the program's folder. When it is set, no other place is searched. */
  readonly variable: string;
  /** Folders to search after PATH. A `*` stands for a version. */
  readonly folders: readonly string[];
  /** The argument that makes it print its version and exit, if that is not `--version`. */
  readonly versionArgument?: string;
  /** An installation with a lower major version is ignored. */
  readonly minimumMajor?: number;
  /** Other executables that a complete installation has in the same folder. */
  readonly companions?: readonly string[];
  /** Under root it runs as another user, who cannot read an installation in root's home. */
  readonly refusesRoot?: boolean;
  readonly debian: {
    /** The package that a user would install. */
    readonly meta: string;
    /** The packages to unpack. `{major}` is the version asked for, or else the version that `meta` depends on. */
    readonly packages: readonly string[];
  };
  readonly conda?: string;
  readonly brew: string;
}

export interface Installation {
  /** The folder that holds the executables. */
  readonly bin: string;
  /** What its executables need in their environment to find their libraries. */
  readonly env: Readonly<Record<string, string>>;
}

export const POSTGRES: Program = {
  name: "Postgres",
  executable: "postgres",
  variable: "SYNCFLOW_POSTGRES_BIN",
  folders: [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
  ],
  companions: ["initdb"],
  refusesRoot: true,
  debian: { meta: "postgresql", packages: ["postgresql-{major}", "postgresql-client-{major}"] },
  conda: "postgresql",
  brew: "postgresql@{major}",
};

export const PG_DUMP: Program = {
  ...POSTGRES,
  name: "pg_dump",
  executable: "pg_dump",
  variable: "SYNCFLOW_PG_DUMP_BIN",
  companions: [],
  refusesRoot: false,
  debian: { meta: "postgresql-client", packages: ["postgresql-client-{major}"] },
};

export const NATS: Program = {
  name: "nats-server",
  executable: "nats-server",
  variable: "SYNCFLOW_NATS_BIN",
  folders: ["/usr/sbin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"],
  debian: { meta: "nats-server", packages: ["nats-server"] },
  conda: "nats-server",
  brew: "nats-server",
};

/** Prints a line of progress for the user. */
export type Say = (line: string) => void;

const HOMEBREW_POSTGRES = 18;

export function installCommand(program: Program, major?: number): string {
  if (process.platform === "darwin") {
    return `brew install ${program.brew.replace("{major}", String(major ?? HOMEBREW_POSTGRES))}`;
  }
  const packages = major === undefined ? [program.debian.meta] : debianPackages(program, major);
  return `sudo apt-get update && sudo apt-get install ${packages.join(" ")}`;
}

export function debianPackages(program: Program, major: number | string): string[] {
  return program.debian.packages.map((name) => name.replace("{major}", String(major)));
}
