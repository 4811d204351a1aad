// What the engine and the SDK add to the language. The host's interfaces are in wit.d.ts, which is generated.

declare var performance: { now(): number };
declare var console: Record<"debug" | "log" | "info" | "warn" | "error", (...values: unknown[]) => void>;

declare namespace Wit {
  /** Names with their values, such as labels or headers. */
  type Pairs = [string, string][];
}
