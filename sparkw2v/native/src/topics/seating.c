/* With S the generalised Stirling numbers, one of n customers at t tables sits alone with chance
 * S(n - 1, t - 1) / S(n, t). That is exact here up to W2V_EXACT_CUSTOMERS. Beyond, a saddle point
 * of the generating function ((1 - (1 - x)^a) / a)^t makes it a function of t / n. */
#include "seating.h"

/* S(n + 1, t) = S(n, t - 1) + (n - a t) S(n, t), carried as ratios so that nothing overflows. */
static void tabulate_exactly(double a, float *singles) {
    double rises[W2V_EXACT_CUSTOMERS + 2] = {0}; /* S(n, t) / S(n, t - 1), from t = 2 */
    singles[SINGLE_AT(1, 1)] = 1;
    for (int n = 1; n < W2V_EXACT_CUSTOMERS; n++) {
        double previous = n - a; /* S(n + 1, t - 1) / S(n, t - 1) */
        singles[SINGLE_AT(n + 1, 1)] = 0;
        for (int t = 2; t <= n + 1; t++) {
            double rise = rises[t], growth = 1 + (n - a * t) * rise;
            singles[SINGLE_AT(n + 1, t)] = (float)(1 / growth);
            rises[t] = growth / previous;
            previous = t <= n ? growth / rise : 0;
        }
    }
}

/* The share of tables with one customer, where the mean table has 1 / ratio. */
static double single_share(double a, double ratio) {
    double share = 1;
    for (int step = 0; step < 24; step++) {
        double s = -log(ratio * share) / (1 - a); /* -log(1 - x) */
        share = -expm1(-s) / (a > 0 ? -expm1(-a * s) / a : s);
    }
    return share;
}

void w2v_tabulate_singles(double discount, float *singles) {
    tabulate_exactly(discount, singles);
    float *shares = singles + EXACT_ENTRIES;
    shares[0] = (float)discount;
    for (int step = 1; step < W2V_SADDLE_STEPS; step++)
        shares[step] = (float)single_share(discount, pow((double)step / W2V_SADDLE_STEPS, 4));
    shares[W2V_SADDLE_STEPS] = shares[W2V_SADDLE_STEPS + 1] = 1;
}

void w2v_single_chances(const w2v_prior *prior, const w2v_total *dishes, int64_t count,
                        double *chances) {
    for (int64_t i = 0; i < count; i++)
        chances[i] = single_chance(prior, dishes[i].customers, dishes[i].tables);
}

/* Customers leave one by one. One who had joined a table did so with weight n - a t, which is
 * (n - t) + (1 - a) t; those put down to the second term are fresh (Teh 2006). */
int64_t count_fresh(const w2v_prior *prior, w2v_total dish, uint64_t *random) {
    int64_t fresh = 0, tables = dish.tables;
    for (int64_t left = dish.customers - 1; left >= tables && tables > 0; left--) {
        double weight = (1 - prior->discount) * (double)tables;
        if (tables > 1 && sits_alone(prior, left + 1, tables, random))
            tables--;
        else
            fresh += uniform(random) * ((double)(left - tables) + weight) < weight;
    }
    return fresh;
}

int64_t w2v_count_fresh(const w2v_prior *prior, const w2v_total *dishes, int64_t count,
                        uint64_t stream) {
    int64_t fresh = 0;
    for (int64_t i = 0; i < count; i++) fresh += count_fresh(prior, dishes[i], &stream);
    return fresh;
}
