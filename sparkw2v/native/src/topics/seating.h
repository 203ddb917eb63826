/* Takes a customer out of a restaurant that knows only its counts. */
#ifndef W2V_SEATING_H
#define W2V_SEATING_H

#include <math.h>

#include "../random.h"
#include "abi.h"

/* A row for each number of tables. Most dishes have few, and so share the same lines of cache. */
#define EXACT_ENTRIES (W2V_EXACT_CUSTOMERS * W2V_SINGLES_STRIDE)
#define SINGLE_AT(customers, tables) (((tables) - 1) * W2V_SINGLES_STRIDE + (customers))

INLINE double single_chance(const w2v_prior *prior, int64_t customers, int64_t tables) {
    if (customers <= W2V_EXACT_CUSTOMERS) return prior->singles[SINGLE_AT(customers, tables)];
    double ratio = (double)(tables - 1) / (double)(customers - 1);
    double at = sqrt(sqrt(ratio)) * W2V_SADDLE_STEPS;
    const float *near = prior->singles + EXACT_ENTRIES + (int64_t)at;
    return ratio * (near[0] + (at - (double)(int64_t)at) * (near[1] - near[0]));
}

/* Whether a customer who leaves takes a table along. Customers of a dish are exchangeable, so
 * this draws the part of the seating that the counts have forgotten. */
INLINE int sits_alone(const w2v_prior *prior, int64_t customers, int64_t tables, uint64_t *random) {
    double u = uniform(random);
    /* (tables - 1) / (customers - 1) bounds the chance, and saves most of the look-ups. */
    if (u * (double)(customers - 1) > (double)(tables - 1)) return 0;
    return u < single_chance(prior, customers, tables);
}

int64_t count_fresh(const w2v_prior *prior, w2v_total dish, uint64_t *random);

#endif
