/* Samples with sparse records, a token at a time, so the chain is exact.
 *
 * The weight of topic k is (document's weight on k + scale * base(k)) * p(word | k). The first part
 * is summed in vectors over the document's own topics. The sum of the second is kept up to date as
 * counts change, and it is spelt out only when the draw falls in it. `levels` is an argument
 * everywhere so that the usual value, 1, can be compiled in. */
#ifndef W2V_SPARSE_H
#define W2V_SPARSE_H

#include "chain.h"

#define SPARSE_ARRAYS(levels) (3 + 5 * (levels))
#define SPARSE_BYTES_AHEAD 384
#define TOKENS_PER_POLL 1024

typedef struct {
    spread_term term; /* the word, or its coarser term at this level */
    w2v_total *totals;
    float *inverses; /* 1 / (strength + customers); 0 past the last topic */
    float *openings; /* the chance that the next customer opens a table */
} sparse_level;

/* p(word | topic) is the sum of share * factor, over a table joined at each level and one opened
 * at all of them. */
typedef struct {
    sparse_level levels[W2V_MAX_LEVELS];
    float shares[W2V_MAX_LEVELS + 1]; /* the word's part of its term at each level, and of all */
    float *factors[W2V_MAX_LEVELS + 1];
    double masses[W2V_MAX_LEVELS + 1]; /* sums of factor * (join + spread) */
    int64_t root_customers;            /* the tables of the last level */
    float *rising, dice[DICE];
} sparse_chain;

INLINE void weigh_totals(const process *p, sparse_level *level, uint32_t topic) {
    w2v_total total = level->totals[topic];
    float inverse = 1 / (p->strength + (float)total.customers);
    level->inverses[topic] = inverse;
    level->openings[topic] = opening(p, total.tables) * inverse;
}

INLINE void add_to_cell(const process *p, sparse_level *level, uint32_t topic, int32_t customers,
                        int32_t tables) {
    level->term.customers[topic] += customers;
    level->term.tables[topic] += tables;
    add_to(&level->term.total, customers, tables);
    add_to(level->totals + topic, customers, tables);
    weigh_totals(p, level, topic);
}

INLINE void leave_topic(chain *c, sparse_chain *s, int64_t levels, uint32_t topic) {
    int32_t leaves = 1;
    for (int64_t level = 0; level < levels && leaves; level++) {
        const spread_term *term = &s->levels[level].term;
        float u = s->dice[level ? PART + level : LEAVE_WORD];
        leaves = takes_table(c->words + level, term->customers[topic], term->tables[topic], u);
        add_to_cell(c->words + level, s->levels + level, topic, -1, -leaves);
    }
    s->root_customers -= leaves;
}

INLINE void enter_topic(chain *c, sparse_chain *s, int64_t levels, uint32_t topic) {
    float rising[W2V_MAX_LEVELS + 1] = {s->factors[0][topic]};
    for (int64_t level = 1; level <= levels; level++)
        rising[level] = rising[level - 1] + s->shares[level] * s->factors[level][topic];
    float chosen = s->dice[OPEN_WORD] * rising[levels];
    int32_t opens = 1;
    for (int64_t level = 0; level < levels && opens; level++) {
        opens = chosen >= rising[level];
        add_to_cell(c->words + level, s->levels + level, topic, 1, opens);
    }
    s->root_customers += opens;
}

INLINE void weigh_shares(const chain *c, sparse_chain *s, int64_t levels) {
    int64_t learnt = c->block->shared_words;
    for (int64_t level = 0; level < levels; level++) {
        const spread_term *term = &s->levels[level].term;
        int64_t above =
            level + 1 < levels ? s->levels[level + 1].term.total.customers : s->root_customers;
        s->shares[level + 1] = s->shares[level] * (float)(learnt * term->total.tables + 1) /
                               (float)(learnt * above + term->siblings);
    }
}

/* Computes all factors and their masses anew. */
INLINE void weigh_factors(const chain *c, sparse_chain *s, int64_t levels) {
    vec masses[W2V_MAX_LEVELS + 1];
    for (int64_t level = 0; level <= levels; level++) masses[level] = (vec){0};
    for (uint32_t at = 0; at < c->width; at += LANES) {
        vec reached = splat(1), base = load(c->joins + at) + c->spread;
        for (int64_t level = 0; level <= levels; level++) {
            vec factor = reached;
            if (level < levels) {
                const sparse_level *here = s->levels + level;
                factor *= load(here->inverses + at) * joining_lanes(c->words + level,
                                                                    here->term.customers + at,
                                                                    here->term.tables + at);
                reached *= load(here->openings + at);
            }
            store(s->factors[level] + at, factor);
            masses[level] += factor * base;
        }
    }
    for (int64_t level = 0; level <= levels; level++) s->masses[level] = total_of(masses[level]);
}

/* Does the same after one topic's counts have changed. Its join was `join` before. */
INLINE void weigh_factors_of(const chain *c, sparse_chain *s, int64_t levels, uint32_t topic,
                             float join) {
    float reached = 1;
    double before = join + c->spread, after = c->joins[topic] + c->spread;
    for (int64_t level = 0; level <= levels; level++) {
        float factor = reached;
        if (level < levels) {
            const sparse_level *here = s->levels + level;
            factor *= here->inverses[topic] * joining(c->words + level, here->term.customers[topic],
                                                      here->term.tables[topic]);
            reached *= here->openings[topic];
        }
        s->masses[level] += factor * after - s->factors[level][topic] * before;
        s->factors[level][topic] = factor;
    }
}

/* Finishes a token's move in or out of a topic, by which its document has gained `tables`. */
INLINE void finish_move(chain *c, sparse_chain *s, int64_t levels, uint32_t topic, int32_t tables) {
    float join = c->joins[topic];
    if (tables && c->block->shared_topics &&
        (tables > 0 ? enter_base(c, topic, s->dice[OPEN_BASE])
                    : leave_base(c, topic, s->dice[LEAVE_BASE])))
        weigh_factors(c, s, levels);
    else
        weigh_factors_of(c, s, levels, topic, join);
}

/* Fills s->rising for the document's own topics, and returns their sum. */
INLINE float weigh_dishes(const chain *c, sparse_chain *s, int64_t levels,
                          const sparse_record *record) {
    vec sum = {0};
    for (uint32_t at = 0; at < record->size; at += LANES) {
        const uint16_t *topics = &DISH(record, topics, at);
        vec chance = gather(s->factors[0], topics);
        for (int64_t level = 1; level <= levels; level++)
            chance += s->shares[level] * gather(s->factors[level], topics);
        sum += chance * joining_lanes(&c->documents, &DISH(record, customers, at),
                                      &DISH(record, tables, at));
        store(s->rising + at, sum);
    }
    return record->size ? finish_sums(s->rising, (record->size + LANES - 1) / LANES) : 0;
}

INLINE uint32_t draw_from_base(const chain *c, sparse_chain *s, int64_t levels) {
    const float *joins = c->joins, *first = s->factors[0], *last = s->factors[levels];
    float *rising = s->rising;
    vec sum = {0}, share = splat(s->shares[levels]), spread = splat(c->spread);
    for (uint32_t at = 0, width = c->width; at < width; at += LANES) {
        vec chance = load(first + at) + share * load(last + at);
        for (int64_t level = 1; level < levels; level++)
            chance += s->shares[level] * load(s->factors[level] + at);
        sum += chance * (load(joins + at) + spread);
        store(rising + at, sum);
    }
    finish_sums(rising, c->width / LANES);
    uint32_t topic = pick(rising, c->width / LANES, s->dice[PICK]);
    return topic < c->topics ? topic : c->topics - 1;
}

INLINE void resample(chain *c, sparse_chain *s, int64_t levels, int64_t token) {
    sparse_record *record = record_at(&c->partition, c->partition.places[token]);
    uint32_t topic = c->partition.labels[token], at;
    roll(c, s->dice);
    if (topic != W2V_UNSEATED) {
        at = open_sparse_dish(record, topic);
        int32_t closes = takes_table(&c->documents, DISH(record, customers, at),
                                     DISH(record, tables, at), s->dice[LEAVE_DOCUMENT]);
        add_to_sparse_dish(record, at, -1, -closes);
        leave_topic(c, s, levels, topic);
        finish_move(c, s, levels, topic, -closes);
    }
    weigh_shares(c, s, levels);
    float scale = opening(&c->documents, record->total.tables) / base_sum(c);
    double mass = 0;
    for (int64_t level = 0; level <= levels; level++) mass += s->shares[level] * s->masses[level];
    int scatters = is_scattered(c, token);
    float own = scatters && !is_scored(c, token) ? 0 : weigh_dishes(c, s, levels, record);
    float total = own + scale * (float)mass;
    if (is_scored(c, token)) score(c, total, record->total.customers);

    int32_t opens = !record->size || s->dice[PART] * total >= own;
    if (scatters) {
        at = open_sparse_dish(record, topic = (uint32_t)below(&c->random, c->topics));
        own = joining(&c->documents, DISH(record, customers, at), DISH(record, tables, at));
        opens = s->dice[PART] * (own + scale * (c->joins[topic] + c->spread)) >= own;
    } else if (opens) {
        at = open_sparse_dish(record, topic = draw_from_base(c, s, levels));
    } else {
        at = pick(s->rising, (record->size + LANES - 1) / LANES, s->dice[PICK]);
        at = at < record->size ? at : record->size - 1;
        topic = DISH(record, topics, at);
    }
    add_to_sparse_dish(record, at, 1, opens);
    enter_topic(c, s, levels, topic);
    finish_move(c, s, levels, topic, opens);
    c->partition.labels[token] = (uint16_t)topic;
}

INLINE void sample_words(chain *c, sparse_chain *s, int64_t levels) {
    for (int64_t word; (word = next_word(c)) >= 0;) {
        for (int64_t level = 0, row = word; level < levels; row = c->block->parents[row])
            open_term(c, &s->levels[level++].term, row);
        weigh_factors(c, s, levels);
        for (int64_t token = c->turn.starts[word]; token < c->turn.starts[word + 1]; token++) {
            if (token % TOKENS_PER_POLL == 0 && stop_requested(c->turn.stop)) return;
            fetch_record(&c->partition, token + W2V_TOKENS_AHEAD, SPARSE_BYTES_AHEAD);
            resample(c, s, levels, token);
        }
        for (int64_t level = 0; level < levels; level++) close_term(c, &s->levels[level].term);
    }
}

static void sample_sparsely(chain *c) {
    int64_t levels = c->block->levels;
    sparse_chain s = {.shares = {1}, .rising = take(c, 2)};
    for (int64_t level = 0; level <= levels; level++) s.factors[level] = take(c, 1);
    for (int64_t level = 0; level < levels; level++) {
        sparse_level *here = s.levels + level;
        here->totals = c->block->totals + level * c->topics;
        here->term.customers = take(c, 1);
        here->term.tables = take(c, 1);
        here->inverses = take(c, 1);
        here->openings = take(c, 1);
        for (uint32_t topic = 0; topic < c->topics; topic++)
            weigh_totals(c->words + level, here, topic);
    }
    for (uint32_t topic = 0; topic < c->topics; topic++)
        s.root_customers += s.levels[levels - 1].totals[topic].tables;
    if (levels == 1)
        sample_words(c, &s, 1);
    else
        sample_words(c, &s, levels);
}

#endif
