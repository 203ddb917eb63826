/* Infers the topics of new documents under a fixed model. Compiled once per instruction set. */
#include <stdlib.h>

#include "document.h"
#include "draw.h"

/* Averages the predictive mixture over all sweeps but the first quarter. */
INLINE void infer_document(sampler *s, int64_t levels, const int32_t *tokens, int64_t count,
                           int64_t sweeps, int32_t *labels, double *mixture) {
    int64_t burn_in = sweeps / 4;
    double opening = 0;
    for (int64_t sweep = 0; sweep < sweeps; sweep++) {
        for (int64_t i = 0; i < count; i++) {
            if (sweep) leave_document(s, labels[i]);
            lineage word;
            trace(s, levels, row_at(&s->terms, tokens[i]), &word);
            seat taken = draw_seat(s, levels, &word);
            enter_document(s, labels[i] = taken.topic, taken.opens);
        }
        if (sweep < burn_in) continue;
        opening += opening_weight(&s->model.documents, s->document) / base_total(s);
        for (const dish *at = s->dishes; at < s->dishes + s->dish_count; at++)
            mixture[at->topic] +=
                joining_weight(&s->model.documents, (w2v_total){at->customers, at->tables});
    }
    double total = (double)(sweeps - burn_in) * (s->model.documents.strength + (double)count);
    for (int32_t topic = 0; topic < s->model.topics; topic++)
        mixture[topic] = (mixture[topic] + opening * base_weight(s, topic)) / total;
    clear_document(s);
}

w2v_status W2V_PER_ISA(w2v_infer_topics)(const w2v_topic_model *model,
                                         const w2v_documents *documents, int64_t sweeps,
                                         const uint64_t *streams, double *mixtures) {
    sampler s;
    w2v_status status = open_sampler(&s, model);
    int32_t *labels = calloc((size_t)documents->bounds[documents->count] + 1, sizeof *labels);
    if (!labels) status = W2V_NO_MEMORY;
    for (int64_t d = 0; d < documents->count && !status; d++, mixtures += model->topics) {
        int64_t start = documents->bounds[d], count = documents->bounds[d + 1] - start;
        const int32_t *tokens = documents->tokens + start;
        s.random = streams[d];
        if (model->levels == 1)
            infer_document(&s, 1, tokens, count, sweeps, labels, mixtures);
        else
            infer_document(&s, model->levels, tokens, count, sweeps, labels, mixtures);
    }
    free(labels);
    close_sampler(&s);
    return status;
}
