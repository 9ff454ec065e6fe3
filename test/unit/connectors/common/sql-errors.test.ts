import { expect, test } from "vitest";
import * as mysql from "../../../../src/connectors/mysql/errors.ts";
import * as postgres from "../../../../src/connectors/postgres/errors.ts";

test.for([
  ["40P01", "destination", "destination.contention", "contention"],
  ["23505", "destination", "destination.row-rejected", "rejected"],
  ["42703", "destination", "destination.schema-mismatch", "fatal"],
  ["42501", "destination", "destination.privilege", "outage"],
  ["42703", "source", "source.server-error", "outage"],
  ["57P01", "source", "source.unavailable", "outage"],
  ["XX001", "destination", "destination.server-error", "outage"],
  ["22P05", "source", "source.value-unprintable", "fatal"],
  ["28P01", "source", "source.password", "outage"],
  ["28000", "source", "source.login-refused", "outage"],
] as const)("Postgres's %s at the %s is %s", ([state, side, code, kind]) => {
  expect(postgres.fromServer({ code: state, message: "no" }, side)).toMatchObject({ code, kind });
});

test.for([
  // InnoDB rolls the whole transaction back at a deadlock, so the batch cannot be retried inside it.
  [1213, "40001", "destination", "destination.contention", "outage"],
  [1062, "23000", "destination", "destination.row-rejected", "rejected"],
  [1054, "42S22", "destination", "destination.schema-mismatch", "fatal"],
  [1142, "42000", "destination", "destination.privilege", "outage"],
  [1054, "42S22", "source", "source.server-error", "outage"],
  [1927, "70100", "source", "source.unavailable", "outage"],
  [1449, "HY000", "destination", "destination.server-error", "outage"],
  [1040, "08004", "source", "source.connection-limit", "outage"],
] as const)("MySQL's %i (%s) at the %s is %s", ([errno, sqlState, side, code, kind]) => {
  expect(mysql.fromServer(errno, sqlState, "no", side)).toMatchObject({ code, kind });
});

test.for([
  ["ECONNREFUSED", "source.unreachable"],
  ["DEPTH_ZERO_SELF_SIGNED_CERT", "source.tls"],
])("the socket's %s is %s for both engines, and names the address", ([socketCode, code]) => {
  const error = Object.assign(new Error("failed"), { code: socketCode });
  for (const { classify } of [postgres, mysql])
    expect(classify(error, "source", "db:1")).toMatchObject({ code, message: expect.stringContaining("db:1") });
});

test("a trigger's own text is kept out of the message, whatever its code", () => {
  const where = 'SQL statement "select guard()"\nPL/pgSQL function public.guard() line 1 at RAISE';
  const errors = [
    postgres.fromServer({ code: "42501", message: "secret", where, routine: "exec_stmt_raise" }, "destination"),
    postgres.fromServer({ code: "U0001", message: "secret", where }, "destination"),
    mysql.fromServer(30_001, "42000", "secret", "destination"),
    mysql.fromServer(1643, "02000", "secret", "destination"),
  ];
  for (const { message } of errors) expect(message).not.toContain("secret");
  expect(errors[0].message).toContain("public.guard");
  const denied = { code: "42501", message: "permission denied for table log", where, routine: "aclcheck_error" };
  expect(postgres.fromServer(denied, "destination").message).toContain("table log");
});
