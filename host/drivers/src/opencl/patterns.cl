// Writes and checks test patterns. `expected_at` must agree with `Pattern::word` in `protocols`.
// The host defines STEPS, the pairs of words that one work-item takes, and MAX_EXAMPLES.

#define PATTERN uint kind, ulong seed, ulong origin, ulong mask

ulong2 stir(ulong2 words, ulong odd) {
    words *= odd;
    return words ^ (words >> 32);
}

ulong2 expected_at(ulong pair, PATTERN) {
    ulong2 words = kind == 0 ? (ulong2)(seed) : ((ulong2)(0, 8) + origin + pair * 16) ^ seed;
    if (kind == 2) words = stir(stir(words, 0x9e3779b97f4a7c15UL), 0xd6e8feb86659fd93UL);
    return words ^ mask;
}

// Neighbouring work-items touch neighbouring memory at every step.
ulong pair_at(uint step) {
    return ((ulong)get_group_id(0) * STEPS + step) * get_local_size(0) + get_local_id(0);
}

// The report holds the count and the wrong bits as 32-bit halves, since 64-bit atomics are optional. Examples follow.
void note(global ulong *report, ulong position, ulong expected, ulong found) {
    if (expected == found) return;
    volatile global uint *halves = (volatile global uint *)report;
    uint earlier = atomic_inc(halves);
    if (earlier == UINT_MAX) atomic_inc(halves + 1);
    atomic_or(halves + 2, (uint)(expected ^ found));
    atomic_or(halves + 3, (uint)((expected ^ found) >> 32));
    if (earlier < MAX_EXAMPLES) vstore3((ulong3)(position, expected, found), earlier, report + 2);
}

kernel void write_pattern(global ulong2 *buffer, ulong first, ulong pairs, PATTERN) {
    for (uint step = 0; step < STEPS; step++) {
        ulong pair = pair_at(step);
        if (pair < pairs) buffer[first + pair] = expected_at(pair, kind, seed, origin, mask);
    }
}

kernel void check_pattern(global ulong2 *buffer, ulong first, ulong pairs, PATTERN, uint invert, global ulong *report) {
    // All loads are started before the first is used, which hides their latency.
    ulong2 found[STEPS];
    #pragma unroll
    for (uint step = 0; step < STEPS; step++) {
        if (pair_at(step) < pairs) found[step] = buffer[first + pair_at(step)];
    }
    #pragma unroll
    for (uint step = 0; step < STEPS; step++) {
        ulong pair = pair_at(step);
        if (pair < pairs) {
            ulong2 expected = expected_at(pair, kind, seed, origin, mask), wrong = expected ^ found[step];
            if (wrong.x | wrong.y) {
                note(report, origin + pair * 16, expected.x, found[step].x);
                note(report, origin + pair * 16 + 8, expected.y, found[step].y);
            }
            if (invert) buffer[first + pair] = ~expected;
        }
    }
}
