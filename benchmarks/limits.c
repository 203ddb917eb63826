/* Loops that do nothing but multiply and add, or nothing but read rows. limits.py times them. */
#include "../sparkw2v/native/src/simd.h"

#define CHAINS 12 /* more than the latency of a multiply-add times the units that do them */
#define ROWS_AHEAD 16

/* Returns the floating-point operations that it did. */
int64_t multiply_and_add(int64_t steps, float *sink) {
    vec sums[CHAINS], factor = splat(sink[0]), term = splat(sink[1]);
    UNROLLED_FOR (int k = 0; k < CHAINS; k++) sums[k] = splat((float)k);
    for (int64_t step = 0; step < steps; step++)
        UNROLLED_FOR (int k = 0; k < CHAINS; k++) sums[k] = sums[k] * factor + term;
    UNROLLED_FOR (int k = 1; k < CHAINS; k++) sums[0] += sums[k];
    store(sink, sums[0]);
    return 2 * LANES * CHAINS * steps;
}

/* Returns the rows that it read. */
int64_t read_rows(const float *matrix, int64_t stride, const uint32_t *rows, int64_t count,
                  float *sink) {
    vec sum = {0};
    for (int64_t i = ROWS_AHEAD; i < count; i++) {
        const float *later = matrix + rows[i] * stride,
                    *now = matrix + rows[i - ROWS_AHEAD] * stride;
        vec of_row = {0};
        for (int64_t d = 0; d < stride; d += LANES) {
            __builtin_prefetch(later + d);
            of_row += load(now + d);
        }
        sum += of_row;
    }
    store(sink, sum);
    return count - ROWS_AHEAD;
}
