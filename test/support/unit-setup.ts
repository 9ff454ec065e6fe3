import { vi } from "vitest";

// Each file gets its own copy of our modules, so that none is left holding another file's fake timer.
vi.resetModules();
