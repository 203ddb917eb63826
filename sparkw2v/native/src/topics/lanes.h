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

/* Draws one of those weights, given a uniform number: first a lane, and then one of its weights.
 * Rounding may pick a weight of 0, about once in 2^24 draws. */
INLINE uint32_t pick(const float *rising, uint32_t vectors, float u) {
    const float *across = rising + vectors * LANES, *last = across - LANES;
    float value = u * across[LANES - 1];
    uint32_t passed = lanes_at_most(load(across), splat(value));
    uint32_t lane = (uint32_t)__builtin_ctz(~passed | 1u << (LANES - 1)), at = 0;
    value -= across[lane] - last[lane];
    if (vectors <= FEW_VECTORS) {
        for (uint32_t i = 0; i + 1 < vectors; i++) at += rising[i * LANES + lane] <= value;
    } else {
        for (; vectors > 1; vectors -= vectors / 2)
            at += vectors / 2 & -(uint32_t)(rising[(at + vectors / 2 - 1) * LANES + lane] <= value);
    }
    return at * LANES + lane;
}

#endif
