/* Sets a sampler and its envelope up. */
#include "sampler.h"

#include <stdlib.h>

/* The room that a bound leaves around a count. */
static double wander(double count) { return 2 + 2 * sqrt(count); }

static void bound_topic(sampler *s, int32_t topic) {
    const w2v_topic_model *model = &s->model;
    double factor = base_weight(s, topic);
    if (model->shared_topics) factor += wander(factor);
    double *bound = s->bounds + topic;
    for (int64_t level = 0; level < model->levels; level++, bound += model->topics) {
        const w2v_prior *prior = &model->words[level];
        w2v_total total = model->totals[level * model->topics + topic];
        double customers = (double)total.customers, tables = (double)total.tables;
        double inverse = 1 / (prior->strength + fmax(customers - wander(customers), 0));
        *bound = factor * inverse;
        factor *=
            fmin((prior->strength + prior->discount * (tables + wander(tables))) * inverse, 1);
    }
    *bound = factor;
    s->rising_bounds[topic] = factor + (topic ? s->rising_bounds[topic - 1] : 0);
}

static void cover(sampler *s, int64_t levels, int32_t topic) {
    for (int64_t level = 0; level <= levels; level++) {
        double factor = factor_of(s, levels, level, topic);
        double bound = s->bounds[level * s->model.topics + topic];
        if (factor > s->excess[level] * bound) s->excess[level] = factor / bound;
    }
}

static void set_bounds(sampler *s) {
    const w2v_topic_model *model = &s->model;
    for (int32_t topic = 0; topic < model->topics; topic++) {
        bound_topic(s, topic);
        cover(s, model->levels, topic);
    }
    for (int64_t index = 0; index < model->rows; index++) {
        const double *bounds = s->bounds + level_of(model, index) * model->topics;
        row *term = row_at(&s->terms, index);
        double mass = 0;
        for (const cell *at = term->cells; at < term->cells + term->size; at++)
            mass += at->weight * bounds[at->topic];
        term->mass = mass;
    }
}

w2v_status open_sampler(sampler *s, const w2v_topic_model *model) {
    size_t topics = (size_t)model->topics, levels = (size_t)model->levels;
    *s = (sampler){
        .model = *model,
        .shared = model->totals + levels * topics,
        .restaurants = calloc(levels * topics, sizeof(restaurant)),
        .bounds = calloc((levels + 1) * topics, sizeof(double)),
        .rising_bounds = calloc(topics, sizeof(double)),
        .dishes = calloc(topics, sizeof(dish)),
        .dish_of = calloc(topics, sizeof(int32_t)),
        .rising = calloc(topics, sizeof(double)),
    };
    if (!(s->restaurants && s->bounds && s->rising_bounds && s->dishes && s->dish_of && s->rising))
        return W2V_NO_MEMORY;
    w2v_status status = load_rows(&s->terms, model);
    if (status) return status;
    for (size_t at = 0; at < levels * topics; at++)
        s->restaurants[at] = restaurant_of(&model->words[at / topics], model->totals[at]);
    for (size_t topic = 0; topic < topics; topic++) {
        s->dish_of[topic] = -1;
        s->shared_total.customers += s->shared[topic].customers;
        s->shared_total.tables += s->shared[topic].tables;
    }
    set_bounds(s);
    return W2V_OK;
}

void close_sampler(sampler *s) {
    free_rows(&s->terms);
    free(s->restaurants);
    free(s->bounds);
    free(s->rising_bounds);
    free(s->dishes);
    free(s->dish_of);
    free(s->rising);
}
