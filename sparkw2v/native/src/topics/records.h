/* The restaurants of a partition's documents, which last from sweep to sweep.
 *
 * With few topics a record is dense: a dish for every topic, and then the head. Otherwise it is
 * sparse: the head, and then groups that list the document's own dishes, with zeros after them. */
#ifndef W2V_RECORDS_H
#define W2V_RECORDS_H

#include <stddef.h>

#include "../inline.h"
#include "abi.h"

typedef struct {
    int32_t customers, tables;
} tally;

typedef uint32_t dense_dish; /* customers << 16 | tables */

typedef struct {
    dense_dish total;
    uint32_t is_taken; /* one of its tokens is between topics */
} dense_head;

typedef struct {
    uint16_t topics[W2V_GROUP_DISHES];
    int32_t customers[W2V_GROUP_DISHES], tables[W2V_GROUP_DISHES];
} dish_group;

typedef struct {
    tally total;
    uint32_t size, unused[5];
    dish_group groups[];
} sparse_record;

_Static_assert(sizeof(dish_group) == W2V_GROUP_BYTES && sizeof(sparse_record) == W2V_RECORD_UNIT,
               "Python lays the records out");

/* A field of the dish at some position in a sparse record. */
#define DISH(record, field, at)                                                                    \
    (record)->groups[(at) / W2V_GROUP_DISHES].field[(at) % W2V_GROUP_DISHES]

INLINE void *record_at(const w2v_partition *partition, uint32_t place) {
    return partition->records + (size_t)place * W2V_RECORD_UNIT;
}

INLINE dense_head *dense_head_of(const w2v_partition *partition, void *record) {
    return (dense_head *)((char *)record + partition->dense_bytes) - 1;
}

INLINE dense_dish dense_dish_of(int32_t customers, int32_t tables) {
    return (dense_dish)(customers * 0x10000 + tables);
}

INLINE tally tally_of(dense_dish dish) {
    return (tally){(int32_t)(dish >> 16), (int32_t)(dish & 0xFFFF)};
}

/* Returns the position of a topic's dish. The record gains an empty one if it has none. */
INLINE uint32_t open_sparse_dish(sparse_record *record, uint32_t topic) {
    typedef uint16_t eight __attribute__((vector_size(16), aligned(2)));
    typedef uint8_t flags __attribute__((vector_size(8)));
    for (uint32_t at = 0; at < record->size; at += W2V_GROUP_DISHES) {
        const eight *topics = (const eight *)&DISH(record, topics, at);
        uint64_t low = (uint64_t)__builtin_convertvector(topics[0] == (uint16_t)topic, flags);
        uint64_t high = (uint64_t)__builtin_convertvector(topics[1] == (uint16_t)topic, flags);
        if (!(low | high)) continue;
        at += (uint32_t)__builtin_ctzll(low ? low : high) / 8 + (low ? 0 : 8);
        if (at < record->size) return at;
    }
    DISH(record, topics, record->size) = (uint16_t)topic;
    return record->size++;
}

/* The last dish takes the place of one that has emptied. */
INLINE void add_to_sparse_dish(sparse_record *record, uint32_t at, int32_t customers,
                               int32_t tables) {
    record->total.customers += customers;
    record->total.tables += tables;
    DISH(record, tables, at) += tables;
    if ((DISH(record, customers, at) += customers)) return;
    uint32_t last = --record->size;
    DISH(record, topics, at) = DISH(record, topics, last);
    DISH(record, customers, at) = DISH(record, customers, last);
    DISH(record, tables, at) = DISH(record, tables, last);
    DISH(record, customers, last) = DISH(record, tables, last) = 0;
}

#endif
