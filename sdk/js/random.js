// The engine is snapshotted at build time, so its own Math.random gives every instance the same numbers.

/** Puts a 64-bit linear congruential generator in its place, seeded by the clocks. It is not fit for secrets. */
export function reseedRandom() {
  let state = (BigInt(Date.now()) << 24n) ^ BigInt(Math.floor(performance.now() * 1e6));
  Math.random = () => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 11n) / 2 ** 53;
  };
}
