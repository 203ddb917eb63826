/* Collapsed Gibbs sampling of a partition's tokens of one block of terms. Compiled once per
 * instruction set. */
#include <stdlib.h>

#include "dense.h"
#include "sparse.h"

static process process_of(const w2v_prior *prior) {
    return (process){(float)prior->discount, (float)prior->strength, prior, prior->singles};
}

static void start_chain(chain *c) {
    const w2v_topic_model *block = c->block;
    for (int i = 0; i < 4 * DICE; i++)
        c->generators[i % 4][i / 4] = (uint32_t)next_random(&c->random);
    c->documents = process_of(&block->documents);
    c->shared = process_of(&block->shared);
    for (int64_t level = 0; level < block->levels; level++)
        c->words[level] = process_of(block->words + level);
    c->joins = take(c, 1);
    c->bases = block->totals + block->levels * block->topics;
    for (uint32_t topic = 0; topic < c->topics; topic++) {
        add_to(&c->base_total, c->bases[topic].customers, c->bases[topic].tables);
        if (block->shared_topics) add_to_base(c, topic, 0, 0);
    }
    c->spread =
        block->shared_topics ? opening(&c->shared, c->base_total.tables) / (float)c->topics : 1;
}

w2v_status W2V_PER_ISA(w2v_sample_block)(const w2v_topic_model *block,
                                         const w2v_partition *partition, w2v_turn *turn) {
    int dense = partition->dense_bytes > 0;
    chain c = {.block = block, .partition = *partition, .turn = *turn, .random = turn->stream};
    c.topics = (uint32_t)block->topics;
    c.width = (c.topics + LANES - 1) / LANES * LANES;
    size_t arrays = 1 + (size_t)(dense ? DENSE_ARRAYS : SPARSE_ARRAYS(block->levels));
    size_t bytes = arrays * c.width * sizeof(float);
    void *memory = aligned_alloc(sizeof(vec), bytes);
    if (!memory) return W2V_NO_MEMORY;
    c.memory = memset(memory, 0, bytes);
    start_chain(&c);
    if (dense)
        sample_densely(&c);
    else
        sample_sparsely(&c);
    *turn = c.turn;
    free(memory);
    return stop_requested(turn->stop) ? W2V_STOPPED : W2V_OK;
}
