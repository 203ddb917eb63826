/* Samples with dense records, which have one level of terms.
 *
 * The weight of topic k is (document's weight on k + scale * base(k)) * p(word | k), and all of it
 * is computed in vectors. A token leaves its topic, draws another and enters that, and each step
 * waits for the last. So tokens of different words and documents go through the steps abreast.
 * Each is then drawn while the others are missing from the topics' totals and from the base. With
 * one at a time, the chain is exact. */
#ifndef W2V_DENSE_H
#define W2V_DENSE_H

#include "chain.h"

#define ABREAST W2V_MOST_ABREAST
#define BATCHES_PER_POLL 64

/* The arrays by topic lie one after another, so that a constant width makes their places constant.
 * The totals are brought up to date now and then, and meanwhile their changes are kept apart. */
enum {
    ALL_CUSTOMERS,
    ALL_TABLES,
    CHANGES,  /* as a dense_dish */
    INVERSES, /* 1 / (strength + customers); 0 past the last topic */
    OPENINGS, /* the chance that the next customer opens a table */
    BASES,
    FIRST_SLOT
};

/* Then come each slot's own. WEIGHTS are of joining the word's tables, and RISING is as for `pick`.
 */
enum { CUSTOMERS, TABLES, WEIGHTS, RISING, SLOT_ARRAYS };

#define DENSE_ARRAYS (FIRST_SLOT + SLOT_ARRAYS * ABREAST)
#define FOR_EACH_BIT(slot, bits)                                                                   \
    for (size_t left_ = (bits), slot; left_ && (slot = (size_t)__builtin_ctzll(left_), 1);         \
         left_ &= left_ - 1)

/* Each slot goes through the tokens of one word. */
typedef struct {
    float *arrays;
    uint32_t open, moving; /* a bit for each slot with a word; whose token is between topics */
    int32_t tokens[ABREAST], stops[ABREAST], word_tables[ABREAST], document_tables[ABREAST];
    int32_t topics[ABREAST];
    float scales[ABREAST], shares[ABREAST], totals[ABREAST], dice[PART][ABREAST];
    dense_dish *records[ABREAST];
    spread_term terms[ABREAST];
} batch;

INLINE float *slot_at(float *arrays, size_t width, size_t slot) {
    return arrays + (FIRST_SLOT + slot * SLOT_ARRAYS) * width;
}

/* Adds to a word's cell, and to its topic's total. */
INLINE void add_to_word(const process *p, float *arrays, size_t width, size_t slot, size_t topic,
                        int32_t customers, int32_t tables) {
    float *own = slot_at(arrays, width, slot) + topic;
    int32_t *counts = (int32_t *)own;
    own[WEIGHTS * width] =
        joining(p, counts[CUSTOMERS * width] += customers, counts[TABLES * width] += tables);
    ((dense_dish *)arrays)[CHANGES * width + topic] += dense_dish_of(customers, tables);
}

INLINE void settle_totals(const chain *c, float *arrays) {
    size_t width = c->width;
    int32_t *changes = (int32_t *)arrays + CHANGES * width;
    for (size_t topic = 0; topic < c->topics; topic++) {
        w2v_total *total = c->block->totals + topic;
        add_to(total, (changes[topic] + 0x8000) >> 16, (int16_t)changes[topic]);
        changes[topic] = 0;
        arrays[ALL_CUSTOMERS * width + topic] = (float)total->customers;
        arrays[ALL_TABLES * width + topic] = (float)total->tables;
    }
}

/* Gives a slot the next word, or closes it if there is none. */
static void open_word(chain *c, batch *b, size_t slot) {
    int64_t row = next_word(c);
    if (row < 0) {
        b->open &= ~(1u << slot);
        return;
    }
    spread_term *term = b->terms + slot;
    open_term(c, term, row);
    float *weights = slot_at(b->arrays, c->width, slot) + WEIGHTS * c->width;
    for (uint32_t at = 0; at < c->width; at += LANES)
        store(weights + at, joining_lanes(c->words, term->customers + at, term->tables + at));
    b->word_tables[slot] = (int32_t)term->total.tables;
    b->tokens[slot] = (int32_t)c->turn.starts[row];
    b->stops[slot] = (int32_t)c->turn.starts[row + 1];
    for (int ahead = 0; ahead < W2V_TOKENS_AHEAD; ahead++)
        fetch_record(&c->partition, b->stops[slot] + ahead, c->partition.dense_bytes);
}

/* Takes each slot's token out of its topic, unless another has taken one of the same document. */
INLINE void unseat_batch(chain *c, batch *b, size_t width) {
    const w2v_partition partition = c->partition;
    const process documents = c->documents, words = c->words[0];
    float *arrays = b->arrays;
    uint32_t closed = 0;
    b->moving = b->open;
    FOR_EACH_BIT (slot, b->open) {
        int64_t token = b->tokens[slot];
        dense_dish *record = b->records[slot] = record_at(&partition, partition.places[token]);
        dense_head *head = dense_head_of(&partition, record);
        if (__builtin_expect(head->is_taken, 0)) {
            b->moving ^= 1u << slot;
            continue;
        }
        head->is_taken = 1;
        __builtin_prefetch(partition.places + token + 32);
        __builtin_prefetch(partition.labels + token + 64);
        fetch_record(&partition, token + W2V_TOKENS_AHEAD, (int64_t)(width * sizeof *record));
        size_t topic = partition.labels[token];
        if (__builtin_expect(topic != W2V_UNSEATED, 1)) {
            tally dish = tally_of(record[topic]);
            int32_t closes =
                takes_table(&documents, dish.customers, dish.tables, b->dice[LEAVE_DOCUMENT][slot]);
            record[topic] -= dense_dish_of(1, closes);
            head->total -= dense_dish_of(1, closes);
            closed |= (uint32_t)closes << slot;

            const int32_t *cell = (const int32_t *)slot_at(arrays, width, slot) + topic;
            closes = takes_table(&words, cell[CUSTOMERS * width], cell[TABLES * width],
                                 b->dice[LEAVE_WORD][slot]);
            add_to_word(&words, arrays, width, slot, topic, -1, -closes);
            b->word_tables[slot] -= closes;
        }
        b->document_tables[slot] = tally_of(head->total).tables;
    }
    FOR_EACH_BIT (slot, c->block->shared_topics ? closed : 0)
        leave_base(c, partition.labels[b->tokens[slot]], b->dice[LEAVE_BASE][slot]);
}

INLINE vec odds_of(vec u) { return u / (1 - u); }

/* Works out all that the tokens share, and each one's scale and share. */
INLINE void weigh_batch(const chain *c, batch *b, size_t width) {
    const process words = c->words[0], documents = c->documents;
    vec all_tables = {0};
    for (size_t at = 0; at < width; at += LANES) {
        float *here = b->arrays + at;
        ivec changes = load_integers((const int32_t *)here + CHANGES * width) + 0x8000;
        vec customers = load(here + ALL_CUSTOMERS * width) + as_floats(changes >> 16);
        vec tables = load(here + ALL_TABLES * width) + as_floats((changes & 0xFFFF) - 0x8000);
        vec inverse = 1 / (words.strength + customers);
        store(here + INVERSES * width, inverse);
        store(here + OPENINGS * width, (words.strength + words.discount * tables) * inverse);
        store(here + BASES * width, load(c->joins + at) + c->spread);
        all_tables += tables;
    }
    float learnt = (float)c->block->shared_words, per_base = 1 / base_sum(c);
    float per_table = 1 / (learnt * total_of(all_tables) + (float)b->terms->siblings);
    for (int at = 0; at < ABREAST; at += LANES) {
        vec tables = as_floats(load_integers(b->document_tables + at));
        vec scale = (documents.strength + documents.discount * tables) * per_base;
        vec share = (learnt * as_floats(load_integers(b->word_tables + at)) + 1) * per_table;
        store(b->scales + at, scale);
        store(b->shares + at, share);
        /* A table opens if these, times the rest of its weight, reach the weight of joining. */
        float *document = b->dice[OPEN_DOCUMENT] + at, *word = b->dice[OPEN_WORD] + at;
        store(document, odds_of(load(document)) * scale);
        store(word, odds_of(load(word)) * share);
    }
}

INLINE void weigh_topics(const chain *c, const batch *b, size_t width) {
    float discount = c->documents.discount, *arrays = b->arrays;
    FOR_EACH_BIT (slot, b->moving) {
        float *own = slot_at(arrays, width, slot);
        const int32_t *record = (const int32_t *)b->records[slot];
        vec sum = {0}, share = splat(b->shares[slot]), scale = splat(b->scales[slot]);
        for (size_t at = 0; at < width; at += LANES) {
            vec chance = load(own + WEIGHTS * width + at) * load(arrays + INVERSES * width + at) +
                         share * load(arrays + OPENINGS * width + at);
            ivec dishes = load_integers(record + at);
            vec joined = as_floats(dishes >> 16) - discount * as_floats(dishes & 0xFFFF);
            sum += (joined + scale * load(arrays + BASES * width + at)) * chance;
            store(own + RISING * width + at, sum);
        }
    }
}

/* Does what `pick` does, but finds the lanes of as many slots at once as a vector holds. */
INLINE void draw_batch(chain *c, batch *b, size_t width) {
    uint32_t scored = 0;
    for (size_t first = 0; first < ABREAST; first += LANES) {
        vec sums[LANES];
        UNROLLED_FOR (size_t i = 0; i < LANES; i++)
            sums[i] = load(slot_at(b->arrays, width, first + i) + (RISING + 1) * width - LANES);
        transpose(sums);
        UNROLLED_FOR (int i = 1; i < LANES; i++) sums[i] += sums[i - 1];
        vec value = load(b->dice[PICK] + first) * sums[LANES - 1], before = {0};
        ivec lanes = {0};
        UNROLLED_FOR (int i = 0; i < LANES - 1; i++) {
            lanes -= sums[i] <= value;
            before = choose(sums[i] <= value, sums[i], before);
        }
        memcpy(b->topics + first, &lanes, sizeof lanes);
        store(b->dice[PICK] + first, value - before);
        store(b->totals + first, sums[LANES - 1]);
        scored |= zero_lanes(load_integers(b->tokens + first) & (int32_t)c->turn.score_mask)
                  << first;
    }
    uint32_t last = c->topics - 1;
    FOR_EACH_BIT (slot, b->moving) {
        const float *rising = slot_at(b->arrays, width, slot) + RISING * width;
        uint32_t topic = pick_in_lane(rising, (uint32_t)(width / LANES), (uint32_t)b->topics[slot],
                                      b->dice[PICK][slot]);
        b->topics[slot] = (int32_t)(topic < last ? topic : last);
    }
    FOR_EACH_BIT (slot, b->moving & scored)
        score(c, b->totals[slot],
              tally_of(dense_head_of(&c->partition, b->records[slot])->total).customers);
    FOR_EACH_BIT (slot, c->turn.scatter ? b->moving : 0)
        if (is_scattered(c, b->tokens[slot]))
            b->topics[slot] = (int32_t)below(&c->random, c->topics);
}

INLINE void seat_batch(chain *c, batch *b, size_t width) {
    const w2v_partition partition = c->partition;
    const process documents = c->documents, words = c->words[0];
    float *arrays = b->arrays;
    uint32_t opened = 0;
    FOR_EACH_BIT (slot, b->moving) {
        size_t topic = (uint32_t)b->topics[slot];
        const float *here = arrays + topic;
        dense_dish *record = b->records[slot];
        tally dish = tally_of(record[topic]);
        int32_t opens = b->dice[OPEN_DOCUMENT][slot] * here[BASES * width] >=
                        joining(&documents, dish.customers, dish.tables);
        record[topic] += dense_dish_of(1, opens);
        dense_head *head = dense_head_of(&partition, record);
        *head = (dense_head){.total = head->total + dense_dish_of(1, opens)};
        opened |= (uint32_t)opens << slot;

        float weight = slot_at(arrays, width, slot)[WEIGHTS * width + topic];
        opens =
            b->dice[OPEN_WORD][slot] * here[OPENINGS * width] >= weight * here[INVERSES * width];
        add_to_word(&words, arrays, width, slot, topic, 1, opens);
        b->word_tables[slot] += opens;
        partition.labels[b->tokens[slot]++] = (uint16_t)topic;
    }
    FOR_EACH_BIT (slot, c->block->shared_topics ? opened : 0)
        enter_base(c, (uint32_t)b->topics[slot], b->dice[OPEN_BASE][slot]);
}

INLINE void sample_batches(chain *c, batch *b, size_t width) {
    for (int left = BATCHES_PER_POLL; left && b->open; left--) {
        UNROLLED_FOR (int use = 0; use < PART; use++) roll(c, b->dice[use]);
        unseat_batch(c, b, width);
        weigh_batch(c, b, width);
        weigh_topics(c, b, width);
        uint32_t finishing = 0;
        for (int at = 0; at < ABREAST; at += LANES)
            finishing |=
                zero_lanes(load_integers(b->stops + at) - load_integers(b->tokens + at) - 1) << at;
        draw_batch(c, b, width);
        seat_batch(c, b, width);
        FOR_EACH_BIT (slot, b->moving & finishing) {
            close_term(c, b->terms + slot);
            open_word(c, b, slot);
        }
    }
}

static void sample_densely(chain *c) {
    size_t width = c->width;
    batch b = {.arrays = take(c, DENSE_ARRAYS), .open = (1u << c->turn.abreast) - 1};
    for (size_t topic = c->topics; topic < width; topic++)
        b.arrays[ALL_CUSTOMERS * width + topic] = INFINITY;
    FOR_EACH_BIT (slot, b.open) {
        int32_t *own = (int32_t *)slot_at(b.arrays, width, slot);
        b.terms[slot] =
            (spread_term){.customers = own + CUSTOMERS * width, .tables = own + TABLES * width};
        open_word(c, &b, slot);
    }
    for (settle_totals(c, b.arrays); b.open && !stop_requested(c->turn.stop);
         settle_totals(c, b.arrays)) {
        if (width == 16)
            sample_batches(c, &b, 16);
        else if (width == 32)
            sample_batches(c, &b, 32);
        else if (width == 64)
            sample_batches(c, &b, 64);
        else
            sample_batches(c, &b, width);
    }
}

#endif
