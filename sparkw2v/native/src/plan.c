/* Subsampling, windows, negatives and tree paths. No arithmetic on vectors happens here. */
#include "plan.h"

#include <stdlib.h>

#include "replica.h"

typedef struct {
    w2v_objective objective;
    w2v_replica *replica;
    const uint32_t *slots;
    w2v_tile_runner *run;
    void *workspace;
    w2v_tile *tiles;
    w2v_tile *tile; /* the one being filled */
    uint64_t random;
    int64_t examples, predictions;
} planner;

/* SplitMix64 (Steele, Lea and Flood 2014). */
static inline uint64_t next_random(planner *p) {
    uint64_t z = p->random += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

/* The high half of the product picks a bucket, and what is left over tosses its coin. */
static inline uint32_t draw_noise_word(planner *p) {
    __uint128_t product = (__uint128_t)next_random(p) * (uint64_t)p->objective.words;
    uint32_t word = (uint32_t)(product >> 64), coin = (uint32_t)(product >> 32);
    w2v_bucket bucket = p->objective.noise[word];
    uint32_t own = -(uint32_t)(coin < bucket.threshold); /* a branch would be a coin toss too */
    return (word & own) | (bucket.alias & ~own);
}

static inline void finish_tile(planner *p, int outputs) {
    p->tile->output_count = (uint8_t)outputs;
    p->predictions += outputs * (p->objective.cbow ? 1 : p->tile->input_count);
    if (++p->tile == p->tiles + TILE_BATCH) {
        p->run(p->workspace, p->tiles, TILE_BATCH);
        p->tile = p->tiles;
    }
}

/* Appends to the current tile, which holds `filled` outputs. Returns the new number. */
static inline int add_output(planner *p, const w2v_tile *blank, int filled, int64_t row,
                             float sign) {
    if (filled == TILE_OUTPUTS) {
        finish_tile(p, filled);
        *p->tile = *blank;
        filled = 0;
    }
    p->tile->outputs[filled] = slot_of(p->replica, p->slots, row);
    p->tile->signs[filled] = sign;
    return filled + 1;
}

/* Plans the prediction of `target` from the inputs that `blank` names. */
static inline void plan_prediction(planner *p, const w2v_tile *blank, uint32_t target) {
    const w2v_objective *objective = &p->objective;
    int filled = 0;
    *p->tile = *blank;
    p->tile->opens = 1;
    if (objective->parents) {
        static const float turn_signs[2] = {1, -1};
        uint32_t link = objective->parents[target];
        for (; link != W2V_NO_PARENT; link = objective->parents[objective->words + (link >> 1)])
            filled = add_output(p, blank, filled, objective->tree_offset + (link >> 1),
                                turn_signs[link & 1]);
    }
    if (objective->negatives) {
        filled = add_output(p, blank, filled, objective->negative_offset + target, 1);
        for (int64_t i = 0; i < objective->negatives; i++) {
            uint32_t word = draw_noise_word(p);
            if (word != target)
                filled = add_output(p, blank, filled, objective->negative_offset + word, -1);
        }
    }
    p->examples += objective->cbow ? 1 : blank->input_count;
    if (filled == 0) return; /* a tree of one word has no node */
    p->tile->closes = 1;
    finish_tile(p, filled);
}

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static inline void plan_sentence(planner *p, const uint32_t *words, uint32_t *inputs,
                                 int64_t length, float rate, float rate_step) {
    const w2v_objective *objective = &p->objective;
    for (int64_t i = 0; i < length; i++) inputs[i] = slot_of(p->replica, p->slots, words[i]);
    for (int64_t centre = 0; centre < length; centre++) {
        int64_t radius = objective->window;
        if (!objective->fixed_window)
            radius = 1 + (int64_t)((next_random(p) >> 32) * (uint64_t)radius >> 32);
        int64_t before = smaller(radius, centre);
        int64_t width = before + smaller(radius, length - 1 - centre);
        int64_t share = objective->cbow ? width : TILE_INPUTS;
        /* A wide skip-gram window goes in parts, each with negatives of its own. */
        for (int64_t done = 0; done < width; done += share) {
            w2v_tile blank = {.inputs = inputs + centre - before + done,
                              .centre = before - done,
                              .input_count = smaller(share, width - done),
                              .rate = rate + rate_step * (float)centre};
            plan_prediction(p, &blank, words[centre]);
        }
    }
}

static inline int64_t subsample(planner *p, const int32_t *tokens, int64_t length, uint32_t *kept) {
    const uint32_t *keep = p->objective.keep;
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++) {
        kept[count] = (uint32_t)tokens[i];
        count += !keep || next_random(p) >> 32 <= keep[tokens[i]];
    }
    return count;
}

static w2v_status check_text(const w2v_text *text, int64_t words) {
    int64_t left = text->token_count;
    for (int64_t i = 0; i < text->sentence_count; i++) {
        if (text->lengths[i] < 0 || text->lengths[i] > left) return W2V_BAD_LENGTHS;
        left -= text->lengths[i];
    }
    if (left) return W2V_BAD_LENGTHS;
    int outside = 0;
    for (int64_t i = 0; i < text->token_count; i++)
        outside |= (uint32_t)text->tokens[i] >= (uint32_t)words;
    return outside ? W2V_BAD_TOKEN : W2V_OK;
}

w2v_status w2v_plan(const w2v_objective *objective, const w2v_text *text, w2v_replica *replica,
                    w2v_tally *tally, w2v_tile_runner *run, void *workspace) {
    w2v_status status = check_text(text, objective->words);
    if (status != W2V_OK || text->token_count == 0) return status;
    uint32_t *words = malloc(2 * (size_t)text->token_count * sizeof *words);
    if (!words) return W2V_NO_MEMORY;
    uint32_t *inputs = words + text->token_count;

    w2v_tile tiles[TILE_BATCH + TILE_LOOKAHEAD] = {0};
    planner p = {.objective = *objective, .replica = replica, .slots = replica->slots, .run = run, .workspace = workspace, .tiles = tiles, .tile = tiles, .random = text->stream};
    float slope = (text->last_rate - text->first_rate) / (float)text->token_count;
    int64_t read = 0, kept = 0;
    for (int64_t i = 0; i < text->sentence_count; i++) {
        int64_t length = subsample(&p, text->tokens + read, text->lengths[i], words);
        if (length > 1)
            plan_sentence(&p, words, inputs + kept, length, text->first_rate + slope * (float)read,
                          slope * (float)text->lengths[i] / (float)length);
        read += text->lengths[i];
        kept += length;
    }
    run(workspace, tiles, (int)(p.tile - tiles));
    tally->examples += p.examples;
    tally->predictions += p.predictions;
    tally->kept += kept;
    free(words);
    return W2V_OK;
}
