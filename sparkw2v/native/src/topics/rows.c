/* Converts the compressed rows that Python holds to the rows that inference reads. */
#include "rows.h"

#include <stdlib.h>

static void load_row(row *term, const w2v_cells *from, int64_t index, double discount) {
    for (int64_t i = from->starts[index]; i < from->starts[index + 1]; i++) {
        int32_t topic = from->topics[i];
        int32_t customers = (int32_t)(from->counts[i] >> 32), tables = (int32_t)from->counts[i];
        float weight = (float)(customers - discount * tables);
        term->cells[term->size++] = (cell){topic, weight};
        term->blocks[topic >> 5].present |= 1u << (topic & 31);
        term->total.customers += customers;
        term->total.tables += tables;
    }
}

w2v_status load_rows(rows *all, const w2v_topic_model *model) {
    int64_t room = model->cells.starts[model->rows] + 1; /* weight_of may read one past the last */
    all->count = model->rows;
    all->blocks = (model->topics + 31) / 32;
    all->stride = (int64_t)sizeof(row) + all->blocks * (int64_t)sizeof(block);
    all->headers = calloc((size_t)all->count + 1, (size_t)all->stride);
    all->arena = calloc((size_t)room, sizeof(cell));
    if (!all->headers || !all->arena) return W2V_NO_MEMORY;

    for (int64_t index = 0; index < model->rows; index++) {
        row *term = row_at(all, index);
        term->cells = all->arena + model->cells.starts[index];
        term->parent = row_at(all, model->parents[index]);
        term->siblings = model->siblings[index];
        load_row(term, &model->cells, index, model->words[level_of(model, index)].discount);
        for (int64_t i = 1; i < all->blocks; i++) {
            block before = term->blocks[i - 1];
            term->blocks[i].rank = before.rank + __builtin_popcount(before.present);
        }
    }
    const w2v_total *last_level = model->totals + (model->levels - 1) * model->topics;
    for (int64_t topic = 0; topic < model->topics; topic++)
        row_at(all, all->count)->total.customers += last_level[topic].tables;
    return W2V_OK;
}

void free_rows(rows *all) {
    free(all->headers);
    free(all->arena);
}
