// Writes the declarations of `syncflow/client` as one file that imports nothing. The compiler's own would import the
// schemas that the types come from, and with them Effect and Node's types, which a user's settings may not compile.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { API, SymbolFlags, TypeFlags } from "typescript/sync";

const ROOT = join(import.meta.dirname, "..");
const ENTRY = join(ROOT, "src/client/index.ts");

const api = new API({ cwd: ROOT });
const { options } = api.parseConfigFile(join(ROOT, "tsconfig.json"));
const { checker } = api.createProgram([ENTRY], options).getProject();

/** By the type's id. An exported type has its own name, and one that contains itself is given one. */
const names = new Map();
const recursive = [];
const unfinished = new Set();

function nameOrText(type) {
  if (unfinished.has(type.id) && !names.has(type.id)) names.set(type.id, `Nested${recursive.push(type)}`);
  if (names.has(type.id)) return names.get(type.id);
  unfinished.add(type.id);
  const text = textOf(type);
  unfinished.delete(type.id);
  return names.get(type.id) ?? text;
}

function textOf(type) {
  if (type.isUnionType()) {
    const parts = type.getTypes().map((part) => (isFunction(part) ? `(${nameOrText(part)})` : nameOrText(part)));
    return parts.join(" | ").replace("false | true", "boolean");
  }
  if (!(type.flags & (TypeFlags.Object | TypeFlags.Intersection))) return checker.typeToString(type);
  if (type.isTupleType()) return `ReadonlyArray<${nameOrText(type.getNumberIndexType())}>`;
  const symbol = type.getSymbol();
  if (symbol?.flags & SymbolFlags.Function && isBuiltIn(symbol)) return `typeof ${symbol.name}`;
  if (symbol?.flags & SymbolFlags.Interface && isBuiltIn(symbol)) {
    const given = type.isClassOrInterface() || !type.isTypeReference() ? [] : checker.getTypeArguments(type);
    return given.length === 0 ? symbol.name : `${symbol.name}<${given.map(nameOrText).join(", ")}>`;
  }
  return isFunction(type) ? signatureOf(type.getCallSignatures()[0], " =>") : membersOf(type, type.getProperties());
}

function membersOf(type, properties, ...more) {
  const fields = properties.map((property) => {
    const name = /^[a-z]\w*$/i.test(property.name) ? property.name : JSON.stringify(property.name);
    const readonly = checker.isReadonlySymbol(property) ? "readonly " : "";
    const optional = property.flags & SymbolFlags.Optional ? "?" : "";
    return `${commentOf(property)}${readonly}${name}${optional}: ${nameOrText(checker.getTypeOfSymbol(property))};`;
  });
  const indexes = type
    .getIndexInfos()
    .map(({ keyType, valueType }) => `readonly [key: ${nameOrText(keyType)}]: ${nameOrText(valueType)};`);
  return `{\n${[...more, ...fields, ...indexes].join("\n").replace(/^/gm, "  ")}\n}`;
}

function signatureOf(signature, arrow) {
  const generics = signature.getTypeParameters().map((parameter) => {
    const fallback = checker.getDefaultFromTypeParameter(parameter);
    return nameOrText(parameter) + (fallback ? ` = ${nameOrText(fallback)}` : "");
  });
  const parameters = signature.getParameters().map((parameter) => {
    const optional = checker.isOptionalParameter(parameter.valueDeclaration.resolve()) ? "?" : "";
    return `${parameter.name}${optional}: ${nameOrText(checker.getTypeOfSymbol(parameter))}`;
  });
  const head = `${generics.length > 0 ? `<${generics.join(", ")}>` : ""}(${parameters.join(", ")})`;
  return arrow ? `${head}${arrow} ${nameOrText(signature.getReturnType())}` : head;
}

function declarationOf({ name, symbol }) {
  if (symbol.flags & SymbolFlags.Function)
    return `declare function ${name}${signatureOf(checker.getTypeOfSymbol(symbol).getCallSignatures()[0], ":")};`;
  const type = checker.getDeclaredTypeOfSymbol(symbol);
  if (!(symbol.flags & SymbolFlags.Class)) return `type ${name} = ${textOf(type)};`;
  const own = type.getProperties().filter((property) => !isBuiltIn(property));
  const constructor = `constructor${signatureOf(checker.getTypeOfSymbol(symbol).getConstructSignatures()[0])};`;
  return `declare class ${name} extends ${nameOrText(type.getBaseTypes()[0])} ${membersOf(type, own, constructor)}`;
}

function isFunction(type) {
  return type.getCallSignatures().length > 0;
}

function isBuiltIn(symbol) {
  return symbol.declarations.some(({ path }) => path.endsWith(".d.ts"));
}

function commentOf(symbol) {
  const comment = symbol.getDocumentationComment(checker).replaceAll("\n", " ");
  return comment && `/** ${comment} */\n`;
}

const exported = checker.getExportsOfModule(checker.getSymbolOfSourceFile(ENTRY)).map((symbol) => ({
  name: symbol.name,
  symbol: symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol,
}));
for (const { name, symbol } of exported)
  if (symbol.flags & SymbolFlags.Type) names.set(checker.getDeclaredTypeOfSymbol(symbol).id, name);
const declarations = exported.map((each) => `${commentOf(each.symbol)}export ${declarationOf(each)}`);
for (const type of recursive) declarations.push(`type ${names.get(type.id)} = ${textOf(type)};`);
api.close();

writeFileSync(join(ROOT, "dist/src/client/index.d.ts"), `${[...declarations, "export {};"].join("\n\n")}\n`);
