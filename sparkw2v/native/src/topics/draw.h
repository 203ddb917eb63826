/* Draws a new document's token's topic, given everything else. sampler.h has the method.
 * `levels` is an argument everywhere so that the usual value, 1, can be compiled in. */
#ifndef W2V_DRAW_H
#define W2V_DRAW_H

#include "sampler.h"

/* A word and its coarser terms. */
typedef struct {
    row *terms[W2V_MAX_LEVELS];
    double shares[W2V_MAX_LEVELS + 1]; /* the word's part of its term at each level, and of all */
} lineage;

typedef struct {
    int32_t topic;
    int32_t opens; /* a table in the document */
    int64_t depth; /* it opens a table at each level of terms before this one */
} seat;

INLINE void trace(const sampler *s, int64_t levels, row *term, lineage *word) {
    int64_t learnt = s->model.shared_words;
    word->shares[0] = 1;
    for (int64_t level = 0; level < levels; level++, term = term->parent) {
        word->terms[level] = term;
        word->shares[level + 1] = word->shares[level] * (double)(learnt * term->total.tables + 1) /
                                  (double)(learnt * term->parent->total.customers + term->siblings);
    }
}

INLINE double word_chance(const sampler *s, int64_t levels, const lineage *word, int32_t topic) {
    double chance = word->shares[levels];
    for (int64_t level = levels - 1; level >= 0; level--) {
        restaurant at = s->restaurants[level * s->model.topics + topic];
        double joining = weight_of(word->terms[level], topic) * at.inverse;
        chance = (level ? word->shares[level] * joining : joining) + at.opening * chance;
    }
    return chance;
}

INLINE int64_t draw_depth(sampler *s, int64_t levels, const lineage *word, int32_t topic) {
    double left = uniform(&s->random) * word_chance(s, levels, word, topic), reached = 1;
    int64_t depth = 0;
    for (int64_t level = 0; level < levels; level++) {
        restaurant at = s->restaurants[level * s->model.topics + topic];
        left -= reached * word->shares[level] * weight_of(word->terms[level], topic) * at.inverse;
        reached *= at.opening;
        depth += left >= 0;
    }
    return depth;
}

/* The first position whose running sum is above `value`, or else the last. */
INLINE int32_t search(const double *rising, int32_t count, double value) {
    int32_t first = 0;
    while (count > 1) {
        int32_t half = count / 2;
        first += rising[first + half - 1] <= value ? half : 0;
        count -= half;
    }
    return first;
}

/* Picks a topic from the row's cells, or -1 if rounding has put `left` beyond their mass. */
INLINE int32_t search_row(const row *term, const double *bounds, double left) {
    const cell *at = term->cells, *end = at + term->size;
    for (; end - at >= 8; at += 8) {
        double parts[8];
        for (int i = 0; i < 8; i++) parts[i] = at[i].weight * bounds[at[i].topic];
        double sum = ((parts[0] + parts[1]) + (parts[2] + parts[3])) +
                     ((parts[4] + parts[5]) + (parts[6] + parts[7]));
        if (left < sum) break;
        left -= sum;
    }
    for (; at < end; at++)
        if ((left -= at->weight * bounds[at->topic]) < 0) return at->topic;
    return -1;
}

/* Fills s->rising, and returns the weight of joining a table of the document. */
INLINE double weigh_dishes(sampler *s, int64_t levels, const lineage *word) {
    double sum = 0, *restrict rising = s->rising;
    for (int32_t i = 0; i < s->dish_count; i++)
        rising[i] = sum += s->dishes[i].weight * word_chance(s, levels, word, s->dishes[i].topic);
    return sum;
}

INLINE seat draw_seat(sampler *s, int64_t levels, const lineage *word) {
    int32_t topics = (int32_t)s->model.topics;
    double joining = weigh_dishes(s, levels, word);
    double opening = opening_weight(&s->model.documents, s->document) / base_total(s);
    for (;;) {
        double masses[W2V_MAX_LEVELS + 1], weights[W2V_MAX_LEVELS + 1], total = joining;
        for (int64_t level = 0; level <= levels; level++) {
            masses[level] =
                level < levels ? word->terms[level]->mass : s->rising_bounds[topics - 1];
            weights[level] = opening * word->shares[level] * s->excess[level] * masses[level];
            total += weights[level];
        }
        double left = uniform(&s->random) * total;
        if (left < joining) {
            int32_t topic = s->dishes[search(s->rising, s->dish_count, left)].topic;
            return (seat){topic, 0, draw_depth(s, levels, word, topic)};
        }
        int64_t level = 0;
        for (left -= joining; level < levels && left >= weights[level];) left -= weights[level++];
        const double *bounds = s->bounds + level * topics;
        left = uniform(&s->random) * masses[level];
        int32_t topic = level < levels ? search_row(word->terms[level], bounds, left)
                                       : search(s->rising_bounds, topics, left);
        if (topic >= 0 && uniform(&s->random) * s->excess[level] * bounds[topic] <
                              factor_of(s, levels, level, topic))
            return (seat){topic, 1, level};
    }
}

#endif
