/* Draws from weights that lie in vectors. */
#ifndef W2V_LANES_H
#define W2V_LANES_H

#include "../simd.h"

#define FEW_VECTORS 4 /* more are searched by halves */

INLINE ivec load_integers(const int32_t *from) {
    typedef int32_t loose_ivec __attribute__((vector_size(4 * LANES), aligned(4)));
    return *(const loose_ivec *)from;
}

INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }

/* Returns a bit for each lane in which `a` is at most `b`. */
INLINE uint32_t lanes_at_most(vec a, vec b) {
#if LANES == 16
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#elif LANES == 8
    return (uint32_t)_mm256_movemask_ps((vec)(a <= b));
#else
    ivec bits = (a <= b) & (ivec){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

/* Returns a bit for each lane that is not above 0. */
INLINE uint32_t zero_lanes(ivec x) { return lanes_at_most(as_floats(x), splat(0)); }

/* Takes lanes from `a` and `b` in turn: their first halves to both[0], and the rest to both[1]. */
INLINE void interleave(vec a, vec b, vec *both) {
#if LANES == 16
    const ivec first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    both[0] = _mm512_permutex2var_ps(a, (__m512i)first, b);
    both[1] = _mm512_permutex2var_ps(a, (__m512i)(first + 8), b);
#elif LANES == 8
    vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    both[0] = _mm256_permute2f128_ps(low, high, 0x20);
    both[1] = _mm256_permute2f128_ps(low, high, 0x31);
#else
    both[0] = (vec){a[0], b[0], a[1], b[1]};
    both[1] = (vec){a[2], b[2], a[3], b[3]};
#endif
}

/* Turns as many vectors as one has lanes. */
INLINE void transpose(vec *rows) {
    UNROLLED_FOR (int pass = 0; pass < __builtin_ctz(LANES); pass++) {
        vec mixed[LANES];
        UNROLLED_FOR (int i = 0; i < LANES / 2; i++)
            interleave(rows[i], rows[i + LANES / 2], mixed + 2 * i);
        UNROLLED_FOR (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

/* Adds to each lane all those before it. */
INLINE vec running_sums(vec x) {
#if LANES == 16
    x += (vec)_mm512_alignr_epi32((__m512i)x, (__m512i){0}, 15);
    x += (vec)_mm512_alignr_epi32((__m512i)x, (__m512i){0}, 14);
    x += (vec)_mm512_alignr_epi32((__m512i)x, (__m512i){0}, 12);
    return x + (vec)_mm512_alignr_epi32((__m512i)x, (__m512i){0}, 8);
#elif LANES == 8
    x += (vec)_mm256_slli_si256((__m256i)x, 4);
    x += (vec)_mm256_slli_si256((__m256i)x, 8);
    return x + _mm256_permute_ps(_mm256_permute2f128_ps(x, x, 0x08), 0xFF);
#else
    x += (vec){0, x[0], x[1], x[2]};
    return x + (vec){0, 0, x[0], x[1]};
#endif
}

INLINE vec gather(const float *values, const uint16_t *at) {
    vec found;
    UNROLLED_FOR (int i = 0; i < LANES; i++) found[i] = values[at[i]];
    return found;
}

/* Follows some vectors of weights, each added to all earlier ones, with the running sums of the
 * last. Returns the sum of all the weights. */
INLINE float finish_sums(float *rising, uint32_t vectors) {
    vec across = running_sums(load(rising + (vectors - 1) * LANES));
    store(rising + vectors * LANES, across);
    return across[LANES - 1];
}

/* Returns the position of the first of a lane's running sums that is above `value`, or the last. */
INLINE uint32_t pick_in_lane(const float *rising, uint32_t vectors, uint32_t lane, float value) {
    const float *sums = rising + lane;
    uint32_t at = 0;
    if (vectors <= FEW_VECTORS) {
        for (size_t i = 0; i + 1 < vectors; i++) at += sums[i * LANES] <= value;
    } else {
        for (; vectors > 1; vectors -= vectors / 2)
            at += vectors / 2 & -(uint32_t)(sums[(at + vectors / 2 - 1) * LANES] <= value);
    }
    return at * LANES + lane;
}

/* Draws one of the weights, given a uniform number: first a lane, and then one of its weights.
 * Rounding may pick a weight of 0, about once in 2^24 draws. */
INLINE uint32_t pick(const float *rising, uint32_t vectors, float u) {
    const float *across = rising + vectors * LANES, *last = across - LANES;
    float value = u * across[LANES - 1];
    uint32_t passed = lanes_at_most(load(across), splat(value));
    uint32_t lane = (uint32_t)__builtin_ctz(~passed | 1u << (LANES - 1));
    return pick_in_lane(rising, vectors, lane, value - (across[lane] - last[lane]));
}

#endif
