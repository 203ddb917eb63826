/* The counts of each term, packed by topic. A bitmap with running ranks finds a topic's cell in
 * constant time, and the memory that a term touches follows the topics that it is in. */
#ifndef W2V_ROWS_H
#define W2V_ROWS_H

#include "seating.h"

typedef struct {
    int32_t topic;
    float weight; /* customers - discount * tables */
} cell;

typedef struct {
    uint32_t present; /* a bit for each of 32 topics */
    int32_t rank;     /* cells in earlier blocks */
} block;

typedef struct row {
    cell *cells;
    struct row *parent;
    double mass; /* the sum of weight * bound over the cells; see sampler.h */
    w2v_total total;
    int32_t size, siblings;
    block blocks[];
} row;

typedef struct {
    char *headers; /* [count + 1] rows of `stride` bytes; the last is the root, with no cells */
    cell *arena;
    int64_t count, stride, blocks;
} rows;

/* Call `free_rows` even after a failure. */
w2v_status load_rows(rows *all, const w2v_topic_model *model);
void free_rows(rows *all);

INLINE row *row_at(const rows *all, int64_t index) {
    return (row *)(all->headers + index * all->stride);
}

INLINE int64_t level_of(const w2v_topic_model *model, int64_t index) {
    int64_t level = model->levels - 1;
    while (model->parents[index] < model->rows) index = model->parents[index], level--;
    return level;
}

INLINE int has_cell(const row *term, int32_t topic) {
    return term->blocks[topic >> 5].present >> (topic & 31) & 1;
}

/* Returns where the topic's cell is, or would go. */
INLINE cell *place_of(const row *term, int32_t topic) {
    block near = term->blocks[topic >> 5];
    return term->cells + near.rank + __builtin_popcount(near.present & ~(~0u << (topic & 31)));
}

/* A branch here would be mispredicted half of the time. */
INLINE double weight_of(const row *term, int32_t topic) {
    return place_of(term, topic)->weight * (float)has_cell(term, topic);
}

#endif
