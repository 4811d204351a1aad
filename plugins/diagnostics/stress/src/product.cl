// C = A * B in single precision, with A stored transposed so that both are read along their rows.
//
// Entries are whole numbers from -31 to 31, so every sum is exact in any order. Each row of C is then checked against
// a weighted sum that was worked out in integers, without the matrices or the multiplier.

#define TILE 128
#define DEPTH 16
#define LOADS (DEPTH / 8)

uint hash(uint word) {
    word = (word ^ (word >> 16)) * 0x9e3779b1u;
    word = (word ^ (word >> 15)) * 0x85ebca77u;
    return word ^ (word >> 16);
}

int entry(uint seed, uint index) { return (int)(hash(index ^ seed) % 63) - 31; }

// Odd, so that no single wrong entry leaves the sum as it was.
uint weight(uint column) { return hash(column) | 1; }

kernel void generate(uint seed, global float *matrix) {
    matrix[get_global_id(0)] = entry(seed, get_global_id(0));
}

kernel void weigh_b(uint seed, uint n, global uint *sums) {
    uint row = get_global_id(0), sum = 0;
    for (uint column = 0; column < n; column++) sum += entry(seed, row * n + column) * weight(column);
    sums[row] = sum;
}

kernel void weigh_product(uint seed, uint m, uint k, global const uint *b_sums, global uint *sums) {
    uint row = get_global_id(0), sum = 0;
    for (uint step = 0; step < k; step++) sum += entry(seed, step * m + row) * b_sums[step];
    sums[row] = sum;
}

// A group makes one tile of C, and each work-item 8 by 8 of that. The next slices load while these are multiplied.
kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void multiply(uint m, uint n, uint k, global const float4 *restrict a, global const float4 *restrict b, global float4 *restrict c) {
    local float4 a_slice[2][DEPTH][TILE / 4], b_slice[2][DEPTH][TILE / 4];
    const uint item = get_local_id(0), lane = item % 32, wave = item / 32;
    const uint x = item % 16, y = item / 16;
    const uint a_stride = m / 4, b_stride = n / 4;
    a += wave * a_stride + get_group_id(1) * (TILE / 4) + lane;
    b += wave * b_stride + get_group_id(0) * (TILE / 4) + lane;

    float4 sums[8][2], a_next[LOADS], b_next[LOADS];
    #pragma unroll
    for (int row = 0; row < 8; row++) sums[row][0] = sums[row][1] = 0.0f;
    #pragma unroll
    for (int load = 0; load < LOADS; load++) {
        a_next[load] = a[load * 8 * a_stride];
        b_next[load] = b[load * 8 * b_stride];
    }
    for (uint done = 0, side = 0; done < k; done += DEPTH, side ^= 1) {
        #pragma unroll
        for (int load = 0; load < LOADS; load++) {
            a_slice[side][wave + load * 8][lane] = a_next[load];
            b_slice[side][wave + load * 8][lane] = b_next[load];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (done + DEPTH < k) {
            a += DEPTH * a_stride;
            b += DEPTH * b_stride;
            #pragma unroll
            for (int load = 0; load < LOADS; load++) {
                a_next[load] = a[load * 8 * a_stride];
                b_next[load] = b[load * 8 * b_stride];
            }
        }
        #pragma unroll
        for (int step = 0; step < DEPTH; step++) {
            const float4 top = a_slice[side][step][y], bottom = a_slice[side][step][y + 16];
            const float4 left = b_slice[side][step][x], right = b_slice[side][step][x + 16];
            const float factors[8] = {top.x, top.y, top.z, top.w, bottom.x, bottom.y, bottom.z, bottom.w};
            #pragma unroll
            for (int row = 0; row < 8; row++) {
                sums[row][0] += factors[row] * left;
                sums[row][1] += factors[row] * right;
            }
        }
    }
    c += (get_group_id(1) * TILE + y * 4) * b_stride + get_group_id(0) * (TILE / 4) + x;
    #pragma unroll
    for (int row = 0; row < 8; row++) {
        c[(row / 4 * 64 + row % 4) * b_stride] = sums[row][0];
        c[(row / 4 * 64 + row % 4) * b_stride + 16] = sums[row][1];
    }
}

// Counts the rows that are right, so that a check that never ran is no pass. It spoils C, so that a product that
// never ran is none either. `tally` is that count, and a wrong row's number plus one.
kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void verify(uint n, global float *c, global const uint *expected, global uint *tally) {
    local uint row_sum, fractions;
    const uint row = get_group_id(0);
    if (get_local_id(0) == 0) row_sum = fractions = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0, inexact = 0;
    for (uint column = get_local_id(0); column < n; column += 64) {
        const float found = c[row * n + column];
        const int whole = convert_int_sat(found);
        inexact |= (float)whole != found;
        sum += whole * weight(column);
        c[row * n + column] = 0.5f;
    }
    atomic_add(&row_sum, sum);
    atomic_or(&fractions, inexact);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        if (row_sum == expected[row] && !fractions) atomic_inc(tally);
        else atomic_max(tally + 1, row + 1);
    }
}
