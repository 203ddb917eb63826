/* Trains skip-gram's inputs against the top of the tree.
 *
 * Every path ends there, so an input would meet the same few nodes once for each of its targets.
 * Instead those targets' turns are counted, and once its last window has passed, the input meets
 * each node of the top just once. That saves about a sixth of the time at the same quality. With
 * default params, `sets_top_apart` allows it for up to four partitions of a large corpus. */
#ifndef W2V_TOP_H
#define W2V_TOP_H

#include "inputs.h"
#include "pairs.h"

/* These take their steps from the same weights. */
#define TOP_INPUTS 4
#define RING 32
_Static_assert(RING > 2 * WIDEST_TOP_WINDOW + 1, "a window's positions must fit the ring");
_Static_assert(TOP_INPUTS <= TILE_INPUTS && TOP_NODES <= PATH_OUTPUTS, "their steps must fit");

typedef uint32_t turn_counts __attribute__((vector_size(sizeof(w2v_turns)), aligned(4)));

/* The inputs that have yet to meet the top. Positions count from the text's first input. */
typedef struct {
    const uint32_t *first_input;
    int64_t passed; /* positions so far */
    /* A position's turns and its number of targets, as their change from those of the one before.
     * A window then takes no loop to count. */
    turn_counts turn_changes[RING], turns;
    int32_t target_changes[RING], targets;
    /* Those that were passed, and wait for each other. */
    w2v_turns ready_turns[TOP_INPUTS];
    uint32_t ready_slots[TOP_INPUTS];
    int ready;
    float rate;
} top_queue;

INLINE void count_span(top_queue *queue, const w2v_turns *turns, int64_t start, int64_t stop) {
    queue->turn_changes[start & (RING - 1)] += *(const turn_counts *)turns;
    queue->turn_changes[stop & (RING - 1)] -= *(const turn_counts *)turns;
    queue->target_changes[start & (RING - 1)]++;
    queue->target_changes[stop & (RING - 1)]--;
}

/* Gives the turns of a tile's target to its inputs on either side. */
INLINE void count_turns(top_queue *queue, const w2v_top *top, const w2v_tile *tile) {
    const int64_t start = tile->inputs - queue->first_input, m = tile->input_count;
    const int64_t before = tile->centre < 0 ? 0 : tile->centre < m ? tile->centre : m;
    count_span(queue, top->turns + tile->entry, start, start + before);
    count_span(queue, top->turns + tile->entry, start + before + 1, start + m + 1);
}

/* Returns two inputs' turns at the group of nodes from j, with a byte for each turn. */
INLINE ivec turns_at(const w2v_turns *two, int j) {
    vec words = choose(-(lane_numbers() & 1), load_twice(two[1].words + j % TURN_WORDS),
                       load_twice(two[0].words + j % TURN_WORDS));
    return (ivec)words >> (j / TURN_WORDS * 16);
}

/* log(1 + x) for x from 0 to 1, by the series of atanh. The error is about 1e-6 at most. */
INLINE vec log_one_plus(vec x) {
    vec z = x / (2 + x), z2 = z * z;
    return z * (2 + z2 * (2.f / 3 + z2 * (2.f / 5 + z2 * (2.f / 7 + z2 * (2.f / 9)))));
}

/* Over all the turns that were counted: the sums of g, of its size, and of the loss. */
typedef struct {
    vec steps, sizes, loss;
} turn_sums;

INLINE turn_sums sum_turns(vec scores, ivec turns, float rate) {
    const vec firsts = __builtin_convertvector(turns & 255, vec);
    const vec seconds = __builtin_convertvector(turns >> 8 & 255, vec);
    const ivec signs = (ivec)scores & INT32_MIN;
    const vec foreseen = choose(signs >> 31, seconds, firsts), missed = firsts + seconds - foreseen;
    const vec odds = decay(magnitude(scores)), share = rate / (1 + odds);
    return (turn_sums){.steps = share * (vec)((ivec)(foreseen * odds - missed) ^ signs),
                       .sizes = share * (foreseen * odds + missed),
                       .loss =
                           (firsts + seconds) * log_one_plus(odds) + missed * magnitude(scores)};
}

/* Trains the inputs that are ready, and returns their loss. A node that the text has not reached
 * has slot 0, and takes no step. */
INLINE float train_top(const workspace *w, top_queue *queue) {
    const w2v_top *top = w->top;
    const int m = queue->ready;
    pair pairs[TOP_INPUTS / 2];
    pair_steps steps;
    float sizes[TOP_INPUTS * TOP_NODES];
    vec loss = {0};
    queue->ready = 0;
    if (m % 2) queue->ready_turns[m] = (w2v_turns){0};
    for (int i = 0; i < m; i += 2)
        pairs[i / 2] = pair_of(w, queue->ready_slots[i], queue->ready_slots[i + (i + 1 < m)]);
    for (int j = 0; j < TOP_NODES; j += GROUP)
        for (int i = 0; i < m; i += 2)
            store(steps.of_inputs + i * TOP_NODES + 2 * j,
                  score_pair(w, pairs + i / 2, top->slots + j, GROUP));
    for (int i = 0; i < m; i += 2)
        UNROLLED_FOR (int j = 0; j < TOP_NODES; j += GROUP) {
            const int at = i * TOP_NODES + 2 * j;
            const turn_sums sums = sum_turns(load(steps.of_inputs + at),
                                             turns_at(queue->ready_turns + i, j), queue->rate);
            store(steps.of_inputs + at, sums.steps);
            store(steps.of_outputs + at, sums.steps * load_twice(top->rate_scales + j));
            store(sizes + at, sums.sizes);
            loss += sums.loss;
        }
    if (!w->learn) return total_of(loss);
    for (int i = 0; i < m; i += 2)
        descend_pair(w, pairs + i / 2, descent_of(top->slots, TOP_NODES, &steps, i, 0));
    if (w->usage) count_pair_usage(w, pairs, m, top->slots, top->rate_scales, TOP_NODES, sizes);
    for (int i = 0; w->frozen && i < m; i++)
        put_back_if_frozen(w->frozen, w->replica, queue->ready_slots[i]);
    return total_of(loss);
}

/* Passes the inputs before that position. It stops short, and returns 1, when enough are ready. */
INLINE int pass_inputs(top_queue *queue, int64_t until) {
    while (queue->passed < until) {
        const int64_t position = queue->passed++, at = position & (RING - 1);
        queue->turns += queue->turn_changes[at];
        queue->targets += queue->target_changes[at];
        queue->turn_changes[at] = (turn_counts){0};
        queue->target_changes[at] = 0;
        if (!queue->targets) continue;
        *(turn_counts *)(queue->ready_turns + queue->ready) = queue->turns;
        queue->ready_slots[queue->ready] = queue->first_input[position];
        if (++queue->ready == TOP_INPUTS) return 1;
    }
    return 0;
}

#endif
