/* What Python calls to answer queries on a trained model. */
#ifndef W2V_SEARCH_ABI_H
#define W2V_SEARCH_ABI_H

#include "../abi.h"

/* Consecutive rows of a matrix, not padded. */
typedef struct {
    const float *rows; /* [count][size] */
    int64_t first, count, size;
} w2v_block;

/* The rows that a search ranks, in rising order. A query's score for one is their dot product,
 * plus the row's bias, plus the query's change for it. For a cosine, queries have length 1, and the
 * product is first multiplied by the row's inverse length. */
typedef struct {
    const float *left;            /* [count][size] */
    const float *right;           /* [count][size]: a second half of each row; or NULL */
    const float *inverse_lengths; /* [count] */
    const float *biases;          /* [count]; or NULL. Minus infinity masks a row */
    const int32_t *numbers;       /* [count]: which rows they are; or NULL if `first` and on */
    int64_t first, count, size, cosine;
} w2v_candidates;

/* Queries, and the best rows that each has been offered. A match is one number, which is larger
 * the better it is: the score's bits in order above, and the row's complement below. */
typedef struct {
    const float *vectors;   /* [queries][the size of a whole row] */
    const int64_t *bounds;  /* [queries + 1]: where each query's changes are */
    const int32_t *changed; /* the rows, which rise strictly within a query */
    const float *changes;   /* what is added to their scores */
    int64_t *heaps;         /* [queries][keep], each with its worst match first */
    int64_t keep;
} w2v_queries;

/* For each item, the rows that follow it, and what it adds to their scores. */
typedef struct {
    const int64_t *bounds; /* [items + 1]; or NULL if no item has any */
    const int32_t *rows;
    const float *strengths;
    int64_t items;
} w2v_followers;

/* An item of a history scores seen + again * log(times that it is there), and the last more. */
typedef struct {
    double decay; /* each older item's weight against the next */
    float seen, again, last;
} w2v_history_terms;

/* Histories from old to new, and the changes that they make, as `w2v_queries` takes them. A row
 * that is no item is skipped. */
typedef struct {
    const int32_t *rows;
    const int64_t *bounds; /* [count + 1] */
    const int32_t *excluded;
    const int64_t *excluded_bounds; /* [count + 1]; or NULL */
    int64_t *changed_bounds;        /* [count + 1] */
    int32_t *changed;               /* [room] */
    float *changes;                 /* [room] */
    double *weights;                /* of each of `rows` */
    int64_t *known;                 /* [count]: the items in each history */
    int64_t count, room;
} w2v_histories;

/* Codes are made for a multiple of so many rows. Each row takes a byte for each of its values,
 * rounded up to a multiple of four, and up to W2V_CODE_TRAILER more. */
#define W2V_CODED_ROWS 64
#define W2V_CODE_TRAILER 8
/* The margin of codes holds for whole rows of up to so many values. */
#define W2V_MOST_CODED 8192

#ifdef W2V_ISA
/* Adds to sums[bag] the rows of the block that ids[bounds[bag]] to ids[bounds[bag + 1]] name.
 * `weights` has one for each id, or is NULL. */
W2V_EXPORT void W2V_PER_ISA(w2v_sum_rows)(const w2v_block *block, const int32_t *ids,
                                          const double *weights, const int64_t *bounds,
                                          int64_t bags, double *sums);

/* Reads histories while there is room for one to change every item, and lowers `count` to the
 * number that it did read. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_read_histories)(const w2v_followers *table,
                                                      const w2v_history_terms *terms,
                                                      w2v_histories *histories);

/* Fills found[count] with the inverse lengths that `rows` still lacks. A row of zeros gets 1. */
W2V_EXPORT void W2V_PER_ISA(w2v_measure_rows)(const w2v_candidates *rows, float *found);

/* Offers the `width` rows from `start` on to the queries from `first` up to `stop`.
 * dots[stop - first][width] are their dot products in float32, summed in any order, and
 * squares[stop - first] are the queries' squared lengths. */
W2V_EXPORT void W2V_PER_ISA(w2v_screen_floats)(const w2v_candidates *rows, int64_t start,
                                               int64_t width, const float *dots,
                                               const double *squares, const w2v_queries *queries,
                                               int64_t first, int64_t stop);

/* Turns each of `count` matches into its row and its score, in place. */
W2V_EXPORT void W2V_PER_ISA(w2v_open_matches)(int64_t *matches, int64_t count);
#endif

/* The AVX-512 build of these two needs VNNI. Each build lays codes out in its own way. */
#if defined(W2V_ISA_avx2) || defined(W2V_ISA_avx512)
W2V_EXPORT void W2V_PER_ISA(w2v_encode_rows)(const w2v_candidates *rows, uint8_t *codes);

/* Offers the first `done` rows to the queries from `first` up to `stop`. That is all of them,
 * unless the scores lie so close together that codes let too many through. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_screen_codes)(const w2v_candidates *rows,
                                                    const uint8_t *codes,
                                                    const w2v_queries *queries, int64_t first,
                                                    int64_t stop, int64_t *done);
#endif

#endif
