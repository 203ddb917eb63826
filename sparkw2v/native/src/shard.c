/* Scores and applies a frame on one shard's columns. Compiled once per instruction set.
 *
 * This is train.c's arithmetic, cut in two where the dot products are summed across shards. All of
 * a frame's steps thus come from the weights before it, and a row that it uses often would
 * overshoot. So each row's steps are scaled down to what its curvature allows. A row's usage is
 * the sum of rate * |label - p| / 2. That, times the mean square length of the rows opposite, is
 * held within the shard's tolerance. A tree's nodes point different ways, so with a tree an input
 * row has some leeway. A larger frame hides more latency, and damps more rows. */
#include <stdlib.h>

#include "frame.h"
#include "scoring.h"

#define LOOKAHEAD 4        /* tiles */
#define MEASURED_TILES 8   /* one in this many gives its rows' lengths to the trailer */
#define TILES_PER_LOG 1024 /* so that a sum of exponents stays within 32 bits */

/* Lower bound on the squared norm used for damping. Without it, small rows go undamped, and an
 * input and an output that a frame pairs often multiply each other's growth without bound. */
#define LEAST_SQUARE 1.5f

INLINE float *row_of(const w2v_shard *shard, w2v_use use) {
    return shard->weights + use.row * shard->stride;
}

INLINE int64_t width_of(const w2v_shard *shard) {
    return (shard->columns + LANES - 1) / LANES * LANES;
}

INLINE void prefetch_rows(const w2v_frame *frame, const w2v_shard *shard, int64_t t) {
    if (t >= frame->tile_count) return;
    const w2v_frame_tile *tile = &frame->tiles[t];
    const float *newest = row_of(shard, frame->inputs[tile->first_input + tile->input_count - 1]);
    for (int64_t d = 0; d < shard->columns; d += W2V_ROW_ALIGNMENT) {
        __builtin_prefetch(newest + d);
        UNROLLED_FOR (int j = 0; j < TILE_OUTPUTS; j++)
            __builtin_prefetch(row_of(shard, tile->outputs[j]) + d);
    }
}

INLINE void average(const w2v_shard *shard, const w2v_use *inputs, int64_t count, float *hidden) {
    for (int64_t d = 0; d < shard->columns; d += LANES) {
        vec sum = {0};
        for (int64_t i = 0; i < count; i++) sum += load(row_of(shard, inputs[i]) + d);
        store(hidden + d, sum * (1 / (float)count));
    }
}

INLINE float square_length(const float *row, int64_t width) {
    vec squares = {0};
    for (int64_t d = 0; d < width; d += LANES) squares += load(row + d) * load(row + d);
    float total = 0;
    for (int i = 0; i < LANES; i++) total += squares[i];
    return total;
}

/* Each row of scores is written whole, and the next one starts where its last output ends. */
INLINE void score_tile(const w2v_shard *shard, const w2v_frame_tile *tile, int n,
                       const w2v_use *inputs, const float *hidden, float *dots) {
    float *outputs[TILE_OUTPUTS];
    _Alignas(64) float scores[2 * TILE_PITCH];
    UNROLLED_FOR (int j = 0; j < n; j++) outputs[j] = row_of(shard, tile->outputs[j]);
    if (hidden) {
        score(hidden, hidden, 0, outputs, n, width_of(shard), scores);
        memcpy(dots, scores, TILE_PITCH * sizeof(float));
        return;
    }
    for (int64_t i = 0; i < tile->input_count; i += 2) {
        int pair = i + 1 < tile->input_count;
        score(row_of(shard, inputs[i]), row_of(shard, inputs[i + pair]), 1, outputs, n,
              width_of(shard), scores);
        memcpy(dots + i * n, scores, TILE_PITCH * sizeof(float));
        if (pair) memcpy(dots + (i + 1) * n, scores + TILE_PITCH, TILE_PITCH * sizeof(float));
    }
}

w2v_status W2V_PER_ISA(w2v_score_frame)(const w2v_frame *frame, const w2v_shard *shard,
                                        float *dots) {
    float *hidden = NULL, of_inputs = 0, of_outputs = 0, measured = 0;
    if (frame->cbow && !(hidden = aligned_alloc(64, (size_t)shard->stride * sizeof(float))))
        return W2V_NO_MEMORY;
    for (int64_t t = 0; goes_on(frame, t); t++) {
        const w2v_frame_tile *tile = &frame->tiles[t];
        const w2v_use *inputs = frame->inputs + tile->first_input;
        prefetch_rows(frame, shard, t + LOOKAHEAD);
        if (hidden && tile->opens) average(shard, inputs, tile->input_count, hidden);
        WITH_OUTPUT_COUNT(score_tile, shard, tile, inputs, hidden, dots)
        dots += (hidden ? 1 : tile->input_count) * tile->output_count;
        if (t % MEASURED_TILES) continue;
        w2v_use output = tile->outputs[t / MEASURED_TILES % tile->output_count];
        of_inputs += square_length(hidden ? hidden : row_of(shard, inputs[0]), width_of(shard));
        of_outputs += square_length(row_of(shard, output), width_of(shard));
        measured++;
    }
    memset(dots, 0, W2V_FRAME_TRAILER * sizeof(float));
    if (measured > 0) {
        dots[0] = of_inputs / measured;
        dots[1] = of_outputs / measured;
    }
    free(hidden);
    return outcome(frame);
}

/* Fills `steps`, adds each row's usage to its place, and returns the loss. */
static double take_steps(const w2v_frame *frame, const float *dots, float *steps, float *usage) {
    double total = 0;
    log_sum loss = {splat(1), {0}};
    for (int64_t t = 0; goes_on(frame, t); t++) {
        const w2v_frame_tile *tile = &frame->tiles[t];
        const w2v_use *inputs = frame->inputs + tile->first_input;
        int m = frame->cbow ? 1 : (int)tile->input_count, n = tile->output_count;
        for (int i = 0; i < m; i++, dots += n)
            memcpy(steps + i * TILE_PITCH, dots, TILE_PITCH * sizeof(float));
        memset(steps + m * TILE_PITCH, 0, TILE_PITCH * sizeof(float));
        scores_to_steps(tile->signs, tile->rate, m, steps, &loss);

        quad by_output[2] = {0};
        for (int i = 0; i < m; i++, steps += TILE_PITCH) {
            float used = add_usage(steps, by_output);
            if (frame->exact_cbow_gradient && frame->cbow) used /= (float)tile->input_count;
            for (int64_t k = i; k < (frame->cbow ? tile->input_count : i + 1); k++)
                usage[inputs[k].place] += used;
        }
        for (int j = 0; j < n; j++)
            usage[tile->outputs[j].place] += 0.5f * tile->rate_scales[j] * by_output[j / 4][j % 4];
        if (t % TILES_PER_LOG == TILES_PER_LOG - 1) {
            total += total_log(&loss);
            loss = (log_sum){splat(1), {0}};
        }
    }
    return total + total_log(&loss);
}

/* Threads apply frames side by side, so a row that is in all of them must count all their usage,
 * and a row that is in one must not. Threads race here too; the table need only be roughly right.
 */
static void add_recent_usage(const w2v_frame *frame, w2v_shard *shard, float *usage) {
    uint32_t now = __atomic_add_fetch(&shard->frames, 1, __ATOMIC_RELAXED);
    float kept = 1 - 1 / (float)shard->threads;
    for (int64_t place = 1; place < frame->places; place++) {
        uint32_t row = frame->rows[place];
        w2v_recent *entry = &shard->recent[row * 0x9E3779B1u / (UINT32_MAX / W2V_RECENT_ROWS + 1)];
        w2v_recent last = *entry;
        int32_t age = (int32_t)(now - last.frame);
        if (last.row == row && age < 8 * shard->threads)
            usage[place] += last.usage * powf(kept, (float)(age > 1 ? age : 1));
        *entry = (w2v_recent){row, now, usage[place]};
    }
}

typedef struct {
    const w2v_shard *shard;
    const float *usage;
    float input_limit, output_limit; /* the most usage that goes undamped */
} damping;

INLINE float factor(const damping *by, w2v_use use, float limit) {
    return by->usage[use.place] > limit ? limit / by->usage[use.place] : 1;
}

/* The leeway fades as usage grows past it: a row that is busy in every frame would oscillate. */
INLINE float input_factor(const damping *by, w2v_use use) {
    float lenient = factor(by, use, by->shard->input_leeway * by->input_limit);
    return lenient == 1 ? 1 : fmaxf(lenient * lenient, factor(by, use, by->input_limit));
}

/* to[i] += factors[i] * steps[i] outputs, and outputs += their factors * steps' from. */
INLINE void descend(const damping *by, const w2v_frame_tile *tile, int n, float *const *from,
                    float *const *to, const float *factors, int m, const float *steps) {
    float *outputs[TILE_OUTPUTS], rate_scales[TILE_OUTPUTS];
    UNROLLED_FOR (int j = 0; j < n; j++) {
        outputs[j] = row_of(by->shard, tile->outputs[j]);
        rate_scales[j] = tile->rate_scales[j] * factor(by, tile->outputs[j], by->output_limit);
    }
    for (int64_t d = 0; d < by->shard->columns; d += LANES) {
        vec o[TILE_OUTPUTS], change[TILE_OUTPUTS] = {0};
        UNROLLED_FOR (int j = 0; j < n; j++) o[j] = load(outputs[j] + d);
        for (int i = 0; i < m; i++) {
            vec x = load(from[i] + d), pull = {0};
            UNROLLED_FOR (int j = 0; j < n; j++) {
                pull += steps[i * TILE_PITCH + j] * o[j];
                change[j] += steps[i * TILE_PITCH + j] * x;
            }
            store(to[i] + d, load(to[i] + d) + factors[i] * pull);
        }
        UNROLLED_FOR (int j = 0; j < n; j++)
            store(outputs[j] + d, load(outputs[j] + d) + rate_scales[j] * change[j]);
    }
}

static void apply_skipgram(const w2v_frame *frame, const damping *by, const float *steps) {
    for (int64_t t = 0; goes_on(frame, t); t++) {
        const w2v_frame_tile *tile = &frame->tiles[t];
        const w2v_use *inputs = frame->inputs + tile->first_input;
        int m = (int)tile->input_count;
        float *rows[TILE_INPUTS], factors[TILE_INPUTS];
        for (int i = 0; i < m; i++) {
            rows[i] = row_of(by->shard, inputs[i]);
            factors[i] = input_factor(by, inputs[i]);
        }
        prefetch_rows(frame, by->shard, t + LOOKAHEAD);
        WITH_OUTPUT_COUNT(descend, by, tile, rows, rows, factors, m, steps)
        steps += m * TILE_PITCH;
    }
}

static void apply_cbow(const w2v_frame *frame, const damping *by, const float *steps,
                       float *hidden) {
    const w2v_shard *shard = by->shard;
    const float whole = 1;
    float *correction = hidden + shard->stride;
    for (int64_t t = 0; goes_on(frame, t); t++, steps += TILE_PITCH) {
        const w2v_frame_tile *tile = &frame->tiles[t];
        const w2v_use *inputs = frame->inputs + tile->first_input;
        prefetch_rows(frame, shard, t + LOOKAHEAD);
        if (tile->opens) {
            average(shard, inputs, tile->input_count, hidden);
            memset(correction, 0, (size_t)shard->stride * sizeof(float));
        }
        WITH_OUTPUT_COUNT(descend, by, tile, &hidden, &correction, &whole, 1, steps)
        if (!tile->closes) continue;
        float share = frame->exact_cbow_gradient ? 1 / (float)tile->input_count : 1;
        for (int64_t i = 0; i < tile->input_count; i++) {
            float *row = row_of(shard, inputs[i]);
            float scale = share * input_factor(by, inputs[i]);
            for (int64_t d = 0; d < shard->columns; d += LANES)
                store(row + d, load(row + d) + scale * load(correction + d));
        }
    }
}

w2v_status W2V_PER_ISA(w2v_apply_frame)(const w2v_frame *frame, w2v_shard *shard, const float *dots,
                                        w2v_train_stats *stats) {
    int64_t step_count = (frame->score_rows + 1) * TILE_PITCH;
    float *hidden =
        malloc((size_t)(2 * shard->stride + step_count + frame->places) * sizeof(float));
    if (!hidden) return W2V_NO_MEMORY;
    float *steps = hidden + 2 * shard->stride, *usage = steps + step_count;
    memset(usage, 0, (size_t)frame->places * sizeof(float));
    stats->loss += take_steps(frame, dots, steps, usage);
    if (frame->learns && shard->threads > 1) add_recent_usage(frame, shard, usage);

    const float *trailer = dots + frame->dots;
    damping by = {shard, usage, shard->tolerance / fmaxf(trailer[1], LEAST_SQUARE),
                  shard->tolerance / fmaxf(trailer[0], LEAST_SQUARE)};
    if (frame->learns && frame->cbow) apply_cbow(frame, &by, steps, hidden);
    if (frame->learns && !frame->cbow) apply_skipgram(frame, &by, steps);
    free(hidden);
    return outcome(frame);
}
