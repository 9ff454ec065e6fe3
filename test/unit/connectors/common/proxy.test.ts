import { expect, test } from "vitest";
import { proxyFor } from "../../../../src/connectors/common/http/proxy.ts";

test.each([
  ["https://a.example.test", "example.test", false],
  ["https://example.test", "x, .Example.test", false],
  ["https://a.example.test", "*.example.test", false],
  ["https://badexample.test", "example.test", true],
  ["https://example.test", "example.test:443", false],
  ["https://example.test:8443", "example.test:443", true],
  ["https://example.test", "*", false],
  ["https://example.test", ",", true],
  ["https://10.1.2.3", "10.0.0.0/8", false],
  ["https://11.1.2.3", "10.0.0.0/8,2.3,::1,11.0.0.0/99", true],
  ["https://[::1]:8443", "::1", false],
  ["https://[::1]:8443", "[::1]:8443", false],
])("%s with NO_PROXY=%s takes the proxy: %s", (url, NO_PROXY, proxied) => {
  expect(proxyFor(new URL(url), { HTTPS_PROXY: "proxy:3128", NO_PROXY }) !== null).toBe(proxied);
});

test.each([
  [{ HTTPS_PROXY: " proxy:3128\r" }, "http://proxy:3128/"],
  [{ HTTPS_PROXY: "http://upper", https_proxy: "https://lower/" }, "https://lower/"],
  [{ HTTPS_PROXY: "http://me:p#s%s@[::1]:3128", https_proxy: "" }, "http://me:p%23s%25s@[::1]:3128/"],
  [{ HTTPS_PROXY: "socks5://proxy:1080" }, null],
  [{ HTTP_PROXY: "http://proxy" }, undefined],
])("%j names %s for HTTPS", (env, expected) => {
  const url = proxyFor(new URL("https://example.test"), env)?.url;
  expect(url && url.href).toBe(expected);
});
