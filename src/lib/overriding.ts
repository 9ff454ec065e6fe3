/** The object with some members replaced. Its own methods still run on the original, so private fields work. */
export function overriding<Base extends object>(base: Base, members: Partial<Base>): Base {
  return new Proxy(base, {
    get(_, name) {
      if (Object.hasOwn(members, name)) return members[name as keyof Base];
      const member: unknown = Reflect.get(base, name);
      return typeof member === "function" ? (member.bind(base) as unknown) : member;
    },
  });
}
