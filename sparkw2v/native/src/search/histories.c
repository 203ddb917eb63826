/* Turns histories into the sparse part of their scores: what their items' followers get, and what
 * the items themselves do.
 *
 * A bitmap lists the rows that a history changes. A row's place among them is then a count of bits,
 * so they come out in order with no sort, and no array as long as the catalogue is cleared. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../inline.h"
#include "abi.h"

/* An item that weighs less than this share of the newest, or is older than so many, adds nothing.
 */
#define LEAST_WEIGHT 0.01
#define MOST_WEIGHED 1000

typedef struct {
    uint64_t *bits;
    int32_t *before; /* by word: the bits that are set in the words before it */
    int64_t items;
} row_set;

INLINE int is_item(const row_set *set, int32_t row) { return row >= 0 && row < set->items; }

INLINE void add_row(const row_set *set, int32_t row) { set->bits[row / 64] |= 1ULL << row % 64; }

INLINE int64_t place_of(const row_set *set, int32_t row) {
    uint64_t lower = set->bits[row / 64] & ((1ULL << row % 64) - 1);
    return set->before[row / 64] + __builtin_popcountll(lower);
}

/* Lists the set's rows in order, and returns their number. */
static int32_t list_rows(const row_set *set, int32_t *rows) {
    int32_t count = 0;
    for (int64_t word = 0; word * 64 < set->items; word++) {
        set->before[word] = count;
        for (uint64_t bits = set->bits[word]; bits; bits &= bits - 1)
            rows[count++] = (int32_t)(word * 64 + __builtin_ctzll(bits));
    }
    return count;
}

/* Gives the known items weights that fall with age and add up to 1, and returns their number. */
static int64_t weigh(const row_set *set, const int32_t *history, int64_t length, double decay,
                     double *weights) {
    int64_t known = 0;
    double weight = 1, total = 0;
    for (int64_t at = length - 1; at >= 0; at--) {
        weights[at] = 0;
        if (!is_item(set, history[at])) continue;
        if (known++ < MOST_WEIGHED && weight >= LEAST_WEIGHT) total += weights[at] = weight;
        weight *= decay;
    }
    for (int64_t at = 0; known && at < length; at++) weights[at] /= total;
    return known;
}

static w2v_status add_followers(const row_set *set, const w2v_followers *table,
                                const int32_t *history, const double *weights, int64_t length) {
    for (int64_t at = 0; table->bounds && at < length; at++) {
        if (!(weights[at] > 0)) continue;
        for (int64_t i = table->bounds[history[at]]; i < table->bounds[history[at] + 1]; i++) {
            if (!is_item(set, table->rows[i])) return W2V_BAD_TOKEN;
            add_row(set, table->rows[i]);
        }
    }
    return W2V_OK;
}

static void add_strengths(const row_set *set, const w2v_followers *table, const int32_t *history,
                          const double *weights, int64_t length, float *amounts) {
    for (int64_t at = 0; table->bounds && at < length; at++) {
        if (!(weights[at] > 0)) continue;
        float weight = (float)weights[at];
        for (int64_t i = table->bounds[history[at]]; i < table->bounds[history[at] + 1]; i++)
            amounts[place_of(set, table->rows[i])] += weight * table->strengths[i];
    }
}

/* Fills the `count` amounts with what the history adds for its own items. */
static void score_seen(const row_set *set, const w2v_history_terms *terms, const int32_t *history,
                       int64_t length, float *amounts, int64_t count) {
    int64_t last = -1;
    memset(amounts, 0, (size_t)count * sizeof *amounts);
    for (int64_t at = 0; at < length; at++)
        if (is_item(set, history[at])) amounts[last = place_of(set, history[at])] += 1;
    for (int64_t place = 0; place < count; place++)
        if (amounts[place] > 0) amounts[place] = terms->seen + terms->again * logf(amounts[place]);
    if (last >= 0) amounts[last] += terms->last;
}

w2v_status W2V_PER_ISA(w2v_read_histories)(const w2v_followers *table,
                                           const w2v_history_terms *terms,
                                           w2v_histories *histories) {
    size_t words = (size_t)(table->items + 63) / 64;
    row_set set = {calloc(words, sizeof *set.bits + sizeof *set.before), NULL, table->items};
    if (!set.bits) return W2V_NO_MEMORY;
    set.before = (int32_t *)(set.bits + words);
    w2v_status status = W2V_OK;
    int64_t query = 0, filled = histories->changed_bounds[0] = 0;
    for (; query < histories->count && filled + table->items <= histories->room; query++) {
        int64_t start = histories->bounds[query], length = histories->bounds[query + 1] - start;
        const int32_t *history = histories->rows + start, *excluded = histories->excluded;
        const int64_t *bounds = histories->excluded_bounds;
        int64_t first = bounds ? bounds[query] : 0, stop = bounds ? bounds[query + 1] : 0;
        double *weights = histories->weights + start;
        float *amounts = histories->changes + filled;

        histories->known[query] = weigh(&set, history, length, terms->decay, weights);
        if ((status = add_followers(&set, table, history, weights, length))) break;
        for (int64_t at = 0; at < length; at++)
            if (is_item(&set, history[at])) add_row(&set, history[at]);
        for (int64_t at = first; at < stop; at++)
            if (is_item(&set, excluded[at])) add_row(&set, excluded[at]);
        int64_t count = list_rows(&set, histories->changed + filled);

        score_seen(&set, terms, history, length, amounts, count);
        add_strengths(&set, table, history, weights, length, amounts);
        for (int64_t at = first; at < stop; at++)
            if (is_item(&set, excluded[at])) amounts[place_of(&set, excluded[at])] = -INFINITY;
        for (int64_t at = 0; at < count; at++) set.bits[histories->changed[filled + at] / 64] = 0;
        histories->changed_bounds[query + 1] = filled += count;
    }
    histories->count = query;
    free(set.bits);
    return status;
}
