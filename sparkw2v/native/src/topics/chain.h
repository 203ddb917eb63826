/* What both ways of sampling share: the topics' totals, the documents' base, and the words' counts.
 *
 * Tokens are taken word by word. A word's cells are spread over all topics meanwhile, so that they
 * stay in the first cache and can be read as vectors. */
#ifndef W2V_CHAIN_H
#define W2V_CHAIN_H

#include <float.h>

#include "../stop.h"
#include "lanes.h"
#include "records.h"
#include "seating.h"

#define DICE W2V_MOST_ABREAST /* uniform numbers that are drawn at once */

/* What each of a token's uniform numbers decides. Only sparse records need PART, and those after it
 * are for leaving coarser terms. */
enum { LEAVE_DOCUMENT, LEAVE_BASE, LEAVE_WORD, PICK, OPEN_DOCUMENT, OPEN_BASE, OPEN_WORD, PART };

typedef struct {
    float discount, strength;
    const w2v_prior *prior;
    const float *singles; /* the prior's */
} process;

typedef struct {
    int32_t *customers, *tables; /* by topic */
    int64_t row, siblings;
    w2v_total total;
} spread_term;

/* Arrays by topic have `width` entries, which is a whole number of vectors. */
typedef struct {
    const w2v_topic_model *block;
    w2v_partition partition;
    w2v_turn turn;
    int64_t next_word;
    uint32_t topics, width;
    process documents, shared, words[W2V_MAX_LEVELS];
    w2v_total *bases, base_total; /* the shared process */
    float *joins, spread;         /* the documents' base is in proportion to join + spread */
    uint32_t generators[4][DICE];
    uint64_t random;
    float *memory; /* zeros that `take` has yet to hand out */
} chain;

INLINE void *take(chain *c, size_t arrays) {
    c->memory += arrays * c->width;
    return c->memory - arrays * c->width;
}

/* Draws DICE uniform numbers, each by a xoshiro128+ (Blackman and Vigna 2021). */
INLINE void roll(chain *c, float *dice) {
    typedef uint32_t state __attribute__((vector_size(4 * LANES), aligned(4)));
    UNROLLED_FOR (int at = 0; at < DICE; at += LANES) {
        state *s[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) s[i] = (state *)(c->generators[i] + at);
        state first = *s[0], second = *s[1], third = *s[2] ^ first, last = *s[3] ^ second;
        store(dice + at, as_floats((ivec)((first + *s[3]) >> 8)) * 0x1p-24f);
        *s[0] = first ^ last;
        *s[1] = second ^ third;
        *s[2] = third ^ second << 9;
        *s[3] = last << 11 | last >> 21;
    }
}

INLINE float joining(const process *p, int64_t customers, int64_t tables) {
    return (float)customers - p->discount * (float)tables;
}

INLINE vec joining_lanes(const process *p, const int32_t *customers, const int32_t *tables) {
    return as_floats(load_integers(customers)) - p->discount * as_floats(load_integers(tables));
}

INLINE float opening(const process *p, int64_t tables) {
    return p->strength + p->discount * (float)tables;
}

/* `sits_alone`, with no branch that is hard to predict. */
INLINE int32_t takes_table(const process *p, int32_t customers, int32_t tables, float u) {
    if (__builtin_expect(customers > W2V_EXACT_CUSTOMERS, 0))
        return u * (float)(customers - 1) <= (float)(tables - 1) &&
               u < single_chance(p->prior, customers, tables);
    return u < p->singles[SINGLE_AT((size_t)(uint32_t)customers, (size_t)(uint32_t)tables)];
}

INLINE void add_to(w2v_total *total, int64_t customers, int64_t tables) {
    total->customers += customers;
    total->tables += tables;
}

/* Returns whether the shared process's tables have changed, and with them every topic's base. */
INLINE int add_to_base(chain *c, uint32_t topic, int64_t customers, int64_t tables) {
    w2v_total *at = c->bases + topic;
    add_to(at, customers, tables);
    add_to(&c->base_total, customers, tables);
    c->joins[topic] = joining(&c->shared, at->customers, at->tables);
    if (tables) c->spread = opening(&c->shared, c->base_total.tables) / (float)c->topics;
    return tables != 0;
}

/* For a table that has closed in a document. */
INLINE int leave_base(chain *c, uint32_t topic, float u) {
    w2v_total at = c->bases[topic];
    int closes = u * (float)(at.customers - 1) <= (float)(at.tables - 1) &&
                 u < single_chance(c->shared.prior, at.customers, at.tables);
    return add_to_base(c, topic, -1, -closes);
}

INLINE int enter_base(chain *c, uint32_t topic, float u) {
    return add_to_base(c, topic, 1, u * (c->joins[topic] + c->spread) >= c->joins[topic]);
}

/* The sum of join + spread over the topics. */
INLINE float base_sum(const chain *c) {
    return c->block->shared_topics ? c->shared.strength + (float)c->base_total.customers
                                   : (float)c->topics;
}

/* Returns the next word that has tokens, or -1. */
INLINE int64_t next_word(chain *c) {
    for (; c->next_word < c->turn.words; c->next_word++)
        if (c->turn.starts[c->next_word] < c->turn.starts[c->next_word + 1]) return c->next_word++;
    return -1;
}

INLINE void open_term(const chain *c, spread_term *term, int64_t row) {
    const w2v_cells *cells = &c->block->cells;
    int64_t sum = 0;
    for (int64_t at = cells->starts[row], end = at + c->turn.sizes[row]; at < end; at++) {
        int64_t count = cells->counts[at];
        term->customers[cells->topics[at]] = (int32_t)(count >> 32);
        term->tables[cells->topics[at]] = (int32_t)count;
        sum += count;
    }
    term->row = row;
    term->siblings = c->block->siblings[row];
    term->total = (w2v_total){sum >> 32, (int32_t)sum};
}

/* Packs a term's counts into its row again, and leaves zeros. */
INLINE void close_term(const chain *c, spread_term *term) {
    const w2v_cells *cells = &c->block->cells;
    int64_t start = cells->starts[term->row], next = start;
    for (uint32_t first = 0; first < c->width; first += 64) {
        uint64_t used = 0;
        for (uint32_t at = first; at < c->width && at < first + 64; at += LANES)
            used |= (uint64_t)lanes_at_most(splat(1), as_floats(load_integers(term->tables + at)))
                    << (at - first);
        for (; used; used &= used - 1, next++) {
            int32_t topic = cells->topics[next] = (int32_t)first + __builtin_ctzll(used);
            cells->counts[next] = (int64_t)term->customers[topic] << 32 | term->tables[topic];
            term->customers[topic] = term->tables[topic] = 0;
        }
    }
    c->turn.sizes[term->row] = (int32_t)(next - start);
}

INLINE void fetch_record(const w2v_partition *partition, int64_t token, int64_t bytes) {
    const char *record = record_at(partition, partition->places[token]);
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(record + at, 1);
}

INLINE int is_scored(const chain *c, int64_t token) { return !(token & c->turn.score_mask); }

/* Adds a token to the likelihood, given the sum of its weights and its document's other tokens. */
INLINE void score(chain *c, float total, int32_t others) {
    float chance = total / (c->documents.strength + (float)others);
    c->turn.likelihood += logf(chance > FLT_MIN ? chance : FLT_MIN);
    c->turn.scored++;
}

INLINE int is_scattered(const chain *c, int64_t token) {
    return c->turn.scatter && c->partition.labels[token] == W2V_UNSEATED;
}

#endif
