/* The state of the sampler that infers a new document's topics, and its envelope.
 *
 * A token's chance of topic k is (document's weight on k + opening * base(k)) * p(word | k). The
 * first part is summed over the document's own few topics. The second unrolls into one sum for
 * each level of terms, of cell weight * factor(level, k), and one over all topics for a table
 * opened at every level. Each factor has a bound, and rows keep their sums under the bounds.
 * Proposals from the bounds are accepted or drawn again, which leaves the chain exact. A stored
 * model's mixtures are promised to stay as they are, so no draw here may change. */
#ifndef W2V_SAMPLER_H
#define W2V_SAMPLER_H

#include "rows.h"

/* One topic's restaurant at one level. */
typedef struct {
    double inverse; /* 1 / (strength + customers) */
    double opening; /* the chance that the next customer opens a table */
} restaurant;

/* One topic in the current document. */
typedef struct {
    int32_t topic;
    int32_t customers, tables;
    float weight;
} dish;

typedef struct {
    w2v_topic_model model;
    rows terms;
    uint64_t random;

    restaurant *restaurants; /* [levels][topics] */
    w2v_total *shared;       /* [topics] */
    w2v_total shared_total;

    double *bounds;                    /* [levels + 1][topics] */
    double *rising_bounds;             /* [topics]: running sums of the last of them */
    double excess[W2V_MAX_LEVELS + 1]; /* no factor is above its bound times this */

    dish *dishes;     /* [topics], the first `dish_count` in use */
    int32_t *dish_of; /* [topics]: a position in `dishes`, or -1 */
    int32_t dish_count;
    w2v_total document;
    double *rising; /* [topics]: running sums over the dishes */
} sampler;

/* Sets a sampler up. Call `close_sampler` even after a failure. */
w2v_status open_sampler(sampler *s, const w2v_topic_model *model);
void close_sampler(sampler *s);

INLINE double opening_weight(const w2v_prior *prior, w2v_total total) {
    return prior->strength + prior->discount * (double)total.tables;
}

INLINE double joining_weight(const w2v_prior *prior, w2v_total total) {
    return (double)total.customers - prior->discount * (double)total.tables;
}

INLINE restaurant restaurant_of(const w2v_prior *prior, w2v_total total) {
    double inverse = 1 / (prior->strength + (double)total.customers);
    return (restaurant){inverse, opening_weight(prior, total) * inverse};
}

/* The documents' base is base_weight / base_total. */
INLINE double base_weight(const sampler *s, int32_t topic) {
    if (!s->model.shared_topics) return 1;
    return joining_weight(&s->model.shared, s->shared[topic]) +
           opening_weight(&s->model.shared, s->shared_total) / (double)s->model.topics;
}

INLINE double base_total(const sampler *s) {
    if (!s->model.shared_topics) return (double)s->model.topics;
    return s->model.shared.strength + (double)s->shared_total.customers;
}

INLINE double factor_of(const sampler *s, int64_t levels, int64_t level, int32_t topic) {
    double factor = base_weight(s, topic);
    const restaurant *at = s->restaurants + topic;
    for (int64_t finer = 0; finer < level; finer++, at += s->model.topics) factor *= at->opening;
    return level < levels ? factor * at->inverse : factor;
}

#endif
