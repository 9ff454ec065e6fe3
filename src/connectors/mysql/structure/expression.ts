// Reads the expressions in SHOW CREATE TABLE. The server prints them from its own tree, so the grammar is a small one.

import type { Expression } from "../../../domain/mysql-structure.ts";
import type { Tokens } from "../source/ddl/tokens.ts";

const UNKNOWN: Expression = { kind: "unknown" };
/** The tokenizer gives each character of an operator by itself. */
const COMPARISONS = ["< = >", "< =", "> =", "< >", "! =", "=", "<", ">"];
const WITHOUT_PARENTHESES = ["current_timestamp", "current_date", "current_time"];

function call(name: string, ...args: Expression[]): Expression {
  return { kind: "call", name, args };
}

/** Reads all of the tokens as one expression. */
export function readExpression(tokens: Tokens | null | undefined): Expression {
  const expression = tokens && readDisjunction(tokens);
  return expression && tokens.done ? expression : UNKNOWN;
}

/** Reads a literal, a call or a part in parentheses, as follows DEFAULT. */
export function readOperand(tokens: Tokens): Expression {
  if (tokens.take("!")) return call("not", readOperand(tokens));
  if (tokens.take("-")) {
    const operand = readOperand(tokens);
    const isPositive = operand.kind === "number" && !operand.value.startsWith("-");
    return isPositive ? { kind: "number", value: `-${operand.value}` } : call("negate", operand);
  }
  if (tokens.sees("(")) return readExpression(tokens.group());
  if (tokens.take("case")) return readCase(tokens);
  if (tokens.take("null")) return { kind: "null" };
  const truth = tokens.take("true", "false");
  if (truth) return { kind: "number", value: truth === "true" ? "1" : "0" };

  const token = tokens.next();
  if (token?.kind === "name") return { kind: "column", name: token.text };
  if (token?.kind === "number" || token?.kind === "string") return { kind: token.kind, value: token.text };
  return token?.kind === "word" ? readAfterWord(token.text.toLowerCase(), tokens) : UNKNOWN;
}

function readAfterWord(word: string, tokens: Tokens): Expression {
  if (/^0x[\da-f]+$/.test(word)) return { kind: "hex", value: word.slice(2) };
  if (tokens.peek()?.kind === "string") return prefixedString(word, tokens.name());
  const inner = tokens.group();
  if (!inner) return WITHOUT_PARENTHESES.includes(word) ? call(word) : UNKNOWN;
  if (word !== "cast") return call(word, ...inner.list().map(readExpression));
  const value = readDisjunction(inner);
  const type = inner.take("as date", "as json");
  return type && inner.done ? call(`cast ${type}`, value) : UNKNOWN;
}

function prefixedString(prefix: string, value: string): Expression {
  if (prefix === "b") return { kind: "bits", value };
  if (prefix === "x") return { kind: "hex", value };
  if (prefix === "date" || prefix === "timestamp") return { kind: "string", value };
  // The text of another character set is printed as its bytes.
  const isReadable = prefix.startsWith("_utf8") || (/^_(?:latin1|ascii|cp\d+)$/.test(prefix) && /^[ -~]*$/.test(value));
  return isReadable ? { kind: "string", value } : UNKNOWN;
}

function readChain(tokens: Tokens, operators: readonly string[], readPart: (tokens: Tokens) => Expression): Expression {
  let left = readPart(tokens);
  for (let operator; (operator = tokens.take(...operators));) left = call(operator, left, readPart(tokens));
  return left;
}

function readDisjunction(tokens: Tokens): Expression {
  const readConjunction = (): Expression => readChain(tokens, ["and"], readComparison);
  return readChain(tokens, ["or"], () => readChain(tokens, ["xor"], readConjunction));
}

function readComparison(tokens: Tokens): Expression {
  if (tokens.take("not")) return call("not", readComparison(tokens));
  for (let left = readPredicate(tokens); ;) {
    const operator = tokens.take(...COMPARISONS);
    if (operator) left = call(operator.replaceAll(" ", "").replace("!=", "<>"), left, readPredicate(tokens));
    else if (tokens.take("is")) {
      const [negated, what] = [tokens.take("not"), tokens.take("null", "true", "false")];
      const test = what ? call(`is ${what}`, left) : UNKNOWN;
      left = negated ? call("not", test) : test;
    } else return left;
  }
}

function readPredicate(tokens: Tokens): Expression {
  const value = readSum(tokens);
  const negated = tokens.take("not");
  const operator = tokens.take("in", "between", "like", "regexp");
  if (!operator) return negated ? UNKNOWN : value;
  const operands = operator === "in" ? (tokens.group()?.list().map(readExpression) ?? [UNKNOWN]) : [readSum(tokens)];
  if (operator === "between") operands.push(tokens.take("and") ? readSum(tokens) : UNKNOWN);
  const test = call(operator, value, ...operands);
  return negated ? call("not", test) : test;
}

function readSum(tokens: Tokens): Expression {
  return readChain(tokens, ["+", "-"], () => {
    if (!tokens.take("interval")) return readChain(tokens, ["*", "/", "%", "div", "mod"], readOperand);
    return call("interval", readOperand(tokens), { kind: "string", value: tokens.name().toLowerCase() });
  });
}

/** Gives `case(condition, result, …, otherwise)`. */
function readCase(tokens: Tokens): Expression {
  const subject = tokens.sees("when") ? null : readDisjunction(tokens);
  const args: Expression[] = [];
  while (tokens.take("when")) {
    const condition = readDisjunction(tokens);
    args.push(subject ? call("=", subject, condition) : condition);
    args.push(tokens.take("then") ? readDisjunction(tokens) : UNKNOWN);
  }
  args.push(tokens.take("else") ? readDisjunction(tokens) : { kind: "null" });
  return tokens.take("end") ? call("case", ...args) : UNKNOWN;
}
