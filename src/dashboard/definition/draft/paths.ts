/** Such as `["destination", "merge", "column"]`. */
export type Path = readonly string[];

export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** It reads only own fields, since a column may be named `constructor`. */
export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, step) => (isFields(value) && Object.hasOwn(value, step) ? value[step] : undefined), root);
}

/** A copy in which nothing else differs. Undefined removes the field. */
export function withValue<Root extends object>(root: Root, [step, ...rest]: Path, value: unknown): Root {
  const inner = valueAt(root, [step!]);
  if (value === undefined && inner === undefined) return root;
  const next = rest.length === 0 ? value : withValue(isFields(inner) ? inner : {}, rest, value);
  const fields = Object.entries({ ...root, [step!]: next }).filter(([, each]) => each !== undefined);
  return Object.fromEntries(fields) as Root;
}

/** Undefined for an empty text, list or object, which a definition leaves out. */
export function unlessEmpty<Value extends string | object>(value: Value | undefined): Value | undefined {
  return value === undefined || Object.keys(value).length === 0 ? undefined : value;
}

/** Compares two JSON values. The order of fields does not count. */
export function isSame(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => isSame(item, b[at]));
  if (!isFields(a) || !isFields(b)) return false;
  return Object.keys({ ...a, ...b }).every((name) => isSame(valueAt(a, [name]), valueAt(b, [name])));
}
