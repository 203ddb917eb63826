/* The restaurant of the document being sampled. */
#ifndef W2V_DOCUMENT_H
#define W2V_DOCUMENT_H

#include "sampler.h"

INLINE void change_dish(sampler *s, dish *at, int32_t customers, int32_t tables) {
    at->customers += customers;
    at->tables += tables;
    at->weight = (float)(at->customers - s->model.documents.discount * at->tables);
    s->document.customers += customers;
    s->document.tables += tables;
}

INLINE void enter_document(sampler *s, int32_t topic, int32_t opens) {
    if (s->dish_of[topic] < 0) {
        s->dish_of[topic] = s->dish_count;
        s->dishes[s->dish_count++] = (dish){.topic = topic};
    }
    change_dish(s, s->dishes + s->dish_of[topic], 1, opens);
}

/* Returns whether a table closed. */
INLINE int leave_document(sampler *s, int32_t topic) {
    dish *at = s->dishes + s->dish_of[topic];
    int closes = sits_alone(&s->model.documents, at->customers, at->tables, &s->random);
    change_dish(s, at, -1, -closes);
    if (!at->customers) {
        *at = s->dishes[--s->dish_count];
        s->dish_of[at->topic] = s->dish_of[topic];
        s->dish_of[topic] = -1;
    }
    return closes;
}

INLINE void clear_document(sampler *s) {
    while (s->dish_count) s->dish_of[s->dishes[--s->dish_count].topic] = -1;
    s->document = (w2v_total){0, 0};
}

#endif
