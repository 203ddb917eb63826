/* Moves a partition's state in and out of the forms that sampling keeps it in. */
#include "records.h"

#include <stdlib.h>
#include <string.h>

#include "seating.h"

void w2v_copy_cells(const w2v_cells *from, const w2v_cells *to, const int32_t *sizes,
                    int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        int64_t source = from->starts[row], target = to->starts[row];
        memcpy(to->topics + target, from->topics + source, (size_t)sizes[row] * sizeof(int32_t));
        memcpy(to->counts + target, from->counts + source, (size_t)sizes[row] * sizeof(int64_t));
    }
}

/* Adds to the dish of a token's topic, and returns the tables that it then has. */
static int32_t add_to_dish(const w2v_partition *partition, int64_t token, int32_t customers,
                           int32_t tables) {
    void *record = record_at(partition, partition->places[token]);
    uint32_t topic = partition->labels[token];
    if (partition->dense_bytes) {
        dense_head_of(partition, record)->total += dense_dish_of(customers, tables);
        return tally_of(((dense_dish *)record)[topic] += dense_dish_of(customers, tables)).tables;
    }
    uint32_t at = open_sparse_dish(record, topic);
    add_to_sparse_dish(record, at, customers, tables);
    return DISH((sparse_record *)record, tables, at);
}

void w2v_seat_documents(const w2v_partition *partition) {
    for (int64_t i = 0; i < partition->tokens; i++) {
        uint16_t label = partition->labels[i];
        if (label == W2V_UNSEATED) continue;
        partition->labels[i] = label % W2V_OPENER;
        add_to_dish(partition, i, 1, label / W2V_OPENER);
    }
}

void w2v_mark_openers(const w2v_partition *partition) {
    for (int64_t i = 0; i < partition->tokens; i++) {
        if (partition->labels[i] == W2V_UNSEATED || !add_to_dish(partition, i, 0, 0)) continue;
        add_to_dish(partition, i, 0, -1);
        partition->labels[i] |= W2V_OPENER;
    }
}

/* `present` has a bit for each topic. It starts as zeros, and is left so. */
static void sort_dishes(sparse_record *record, uint64_t *present, tally *by_topic) {
    uint32_t size = record->size;
    for (uint32_t at = 0; at < size; at++) {
        uint32_t topic = DISH(record, topics, at);
        present[topic / 64] |= (uint64_t)1 << topic % 64;
        by_topic[topic] = (tally){DISH(record, customers, at), DISH(record, tables, at)};
    }
    for (uint32_t at = 0, word = 0; at < size; word++)
        for (; present[word]; present[word] &= present[word] - 1, at++) {
            uint32_t topic = 64 * word + (uint32_t)__builtin_ctzll(present[word]);
            DISH(record, topics, at) = (uint16_t)topic;
            DISH(record, customers, at) = by_topic[topic].customers;
            DISH(record, tables, at) = by_topic[topic].tables;
        }
}

w2v_status w2v_sort_dishes(const w2v_partition *partition) {
    if (partition->dense_bytes) return W2V_OK;
    uint64_t present[W2V_OPENER / 64] = {0};
    tally *by_topic = malloc((size_t)partition->topics * sizeof *by_topic);
    if (!by_topic) return W2V_NO_MEMORY;
    for (int64_t document = 0; document < partition->documents; document++)
        sort_dishes(record_at(partition, partition->firsts[document]), present, by_topic);
    free(by_topic);
    return W2V_OK;
}

int64_t w2v_tally_documents(const w2v_partition *partition, const w2v_prior *prior, uint64_t stream,
                            w2v_total *totals) {
    int dense = partition->dense_bytes > 0;
    int64_t fresh = 0;
    for (int64_t document = 0; document < partition->documents; document++) {
        void *record = record_at(partition, partition->firsts[document]);
        const sparse_record *sparse = record;
        tally total = dense ? tally_of(dense_head_of(partition, record)->total) : sparse->total;
        totals[document] = (w2v_total){total.customers, total.tables};
        for (uint32_t at = 0; at < (dense ? partition->topics : sparse->size); at++) {
            tally dish = dense ? tally_of(((const dense_dish *)record)[at])
                               : (tally){DISH(sparse, customers, at), DISH(sparse, tables, at)};
            if (dish.customers > dish.tables)
                fresh += count_fresh(prior, (w2v_total){dish.customers, dish.tables}, &stream);
        }
    }
    return fresh;
}
