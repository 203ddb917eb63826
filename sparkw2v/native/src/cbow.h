/* The arithmetic of one CBOW tile, whose outputs are listed. tiles.h states the objective.
 *
 * A window has one input, the mean of its words. That and its correction stay in registers, a
 * strip at a time, while the outputs pass by row after row.
 *
 * Rows in bfloat16 would gain nothing, as CBOW is as slow with all its rows in the cache. Scoring
 * several windows from the same weights gains under a tenth, and would change the steps. */
#ifndef W2V_CBOW_H
#define W2V_CBOW_H

#include "tiles.h"

/* The tile in training. */
typedef struct {
    const w2v_tile *tile;
    const uint32_t *slots; /* of its outputs, and then of later tiles' */
    const float *signs;
    vec *products; /* for each output, the lanes that add up to its score */
    float *steps;
} window;

/* The tile's outputs are those listed from `first`. The last two have room for PATH_OUTPUTS. */
INLINE window window_of(const workspace *w, const w2v_tile *tile, int64_t first, vec *products,
                        float *steps) {
    return (window){tile, w->listed->slots + first, w->listed->signs + first, products, steps};
}

INLINE void score_strip(workspace *w, const window *of, int64_t d, int count) {
    vec mean[STRIP];
    if (of->tile->opens) average_strip(w, of->tile, d, count);
    load_strip(mean, w->hidden + d, count);
    for (int j = 0, n = of->tile->output_count; j < n; j++) {
        const float *row = row_at(w, of->slots[j]) + d;
        /* Two chains, as the window waits for its last score. */
        vec sums[2] = {mean[0] * load(row), d ? of->products[j] : splat(0)};
        UNROLLED_FOR (int k = 1; k < count; k++) sums[k % 2] += mean[k] * load(row + k * LANES);
        of->products[j] = sums[0] + sums[1];
    }
}

/* word2vec.c gives each context word the mean's whole gradient. */
INLINE float input_share(const workspace *w, const w2v_tile *tile) {
    return w->exact_cbow_gradient ? 1 / (float)tile->input_count : 1;
}

INLINE void spread_strip(workspace *w, const w2v_tile *tile, const vec *correction, int64_t d,
                         int count) {
    const float share = input_share(w, tile);
    for (int64_t i = 0; i < tile->input_count; i++) {
        float *row = input_at(w, tile_input(tile, i)) + d;
        UNROLLED_FOR (int k = 0; k < count; k++)
            store(row + k * LANES, load(row + k * LANES) + share * correction[k]);
    }
}

/* A later row is prefetched beside each: all at once, they would stall on the miss queue. */
INLINE void descend_strip(workspace *w, const window *of, int64_t d, int count) {
    vec mean[STRIP], correction[STRIP] = {0};
    load_strip(mean, w->hidden + d, count);
    if (!of->tile->opens) load_strip(correction, w->correction + d, count);
    for (int j = 0, n = of->tile->output_count; j < n; j++) {
        float *row = row_at(w, of->slots[j]) + d, step = of->steps[j];
        prefetch_lines(w, row_at(w, of->slots[j + OUTPUTS_AHEAD]) + d,
                       (count * LANES + LINE - 1) / LINE);
        UNROLLED_FOR (int k = 0; k < count; k++) {
            vec output = load_once(row + k * LANES);
            correction[k] += step * output;
            store(row + k * LANES, output + step * mean[k]);
        }
    }
    if (of->tile->closes)
        spread_strip(w, of->tile, correction, d, count);
    else
        UNROLLED_FOR (int k = 0; k < count; k++)
            store(w->correction + d + k * LANES, correction[k]);
}

INLINE void count_usage(workspace *w, const window *of) {
    const w2v_tile *tile = of->tile;
    float used = tile->opens ? 0 : w->hidden_usage;
    for (int j = 0, n = tile->output_count; j < n; j++) {
        float usage = 0.5f * fabsf(of->steps[j]);
        __builtin_prefetch(w->usage + of->slots[j + OUTPUTS_AHEAD]);
        w->usage[of->slots[j]] += usage;
        used += usage;
    }
    w->hidden_usage = used;
    if (!tile->closes) return;
    used *= input_share(w, tile);
    for (int64_t i = 0; i < tile->input_count; i++) w->input_usage[tile_input(tile, i)] += used;
}

INLINE void score_window(workspace *w, const window *of, log_sum *loss) {
    FOR_EACH_STRIP(score_strip, w, of);
    for (int at = 0, n = of->tile->output_count; at < n; at += LANES) {
        vec sign = (vec)((ivec)load(of->signs + at) & (lane_numbers() < n - at));
        store(of->steps + at, steps_of(sum_each(of->products + at), sign, of->tile->rate, loss));
    }
}

INLINE void descend_window(workspace *w, const window *of) {
    FOR_EACH_STRIP(descend_strip, w, of);
    if (w->usage) count_usage(w, of);
}

#endif
