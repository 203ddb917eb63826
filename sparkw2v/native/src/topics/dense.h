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
#define DENSE_ARRAYS (7 + 5 * ABREAST)
#define BATCHES_PER_POLL 64

typedef struct {
    spread_term term;
    float *weights; /* of joining each topic's tables */
    int32_t token, stop;
} cursor;

/* The totals are brought up to date now and then. Meanwhile their changes are kept apart. */
typedef struct {
    float *customers, *tables;
    int32_t *more_customers, *more_tables;
    float *inverses; /* 1 / (strength + customers); 0 past the last topic */
    float *openings; /* the chance that the next customer opens a table */
    float *bases;
    float *rising; /* for `pick`, a vector more than `width` for each token */
    cursor cursors[ABREAST];
    int open; /* cursors in use */
} dense_chain;

/* The tokens that are between topics. */
typedef struct {
    int size;
    cursor *words[ABREAST];
    dense_dish *records[ABREAST];
    uint32_t topics[ABREAST];
    int32_t document_tables[ABREAST], word_tables[ABREAST];
    float scales[ABREAST], shares[ABREAST], dice[PART][ABREAST];
} batch;

INLINE void settle_totals(const chain *c, dense_chain *d) {
    for (uint32_t topic = 0; topic < c->topics; topic++) {
        w2v_total *total = c->block->totals + topic;
        add_to(total, d->more_customers[topic], d->more_tables[topic]);
        d->more_customers[topic] = d->more_tables[topic] = 0;
        d->customers[topic] = (float)total->customers;
        d->tables[topic] = (float)total->tables;
    }
}

/* Gives a cursor the next word, if there is one. */
static int open_word(chain *c, cursor *word) {
    int64_t row = next_word(c);
    if (row < 0) return 0;
    open_term(c, &word->term, row);
    for (uint32_t at = 0; at < c->width; at += LANES)
        store(word->weights + at,
              joining_lanes(c->words, word->term.customers + at, word->term.tables + at));
    word->token = (int32_t)c->turn.starts[row];
    word->stop = (int32_t)c->turn.starts[row + 1];
    for (int ahead = 0; ahead < W2V_TOKENS_AHEAD; ahead++)
        fetch_record(&c->partition, word->stop + ahead, c->partition.dense_bytes);
    return 1;
}

/* Moves on the cursors that have finished their words. One that finds no more drops out. */
INLINE void advance_cursors(chain *c, dense_chain *d, uint32_t finished) {
    while (finished) {
        int last = 31 - __builtin_clz(finished);
        finished ^= 1u << last;
        close_term(c, &d->cursors[last].term);
        if (!open_word(c, d->cursors + last)) d->cursors[last] = d->cursors[--d->open];
    }
}

/* Takes each cursor's token out of its topic, unless another has taken one of the same document. */
INLINE void unseat_batch(chain *c, dense_chain *d, batch *b, uint32_t vectors) {
    const w2v_partition partition = c->partition;
    const process documents = c->documents, words = c->words[0];
    int size = 0;
    uint32_t closed = 0; /* bits, as a list would make each token wait for the last */
    int32_t fewer_tables = 0;
    for (cursor *word = d->cursors, *end = word + d->open; word < end; word++) {
        dense_dish *record = record_at(&partition, partition.places[word->token]);
        dense_head *head = dense_head_of(&partition, record);
        if (__builtin_expect(head->is_taken, 0)) continue;
        head->is_taken = 1;
        __builtin_prefetch(partition.places + word->token + 32);
        __builtin_prefetch(partition.labels + word->token + 64);
        fetch_record(&partition, word->token + W2V_TOKENS_AHEAD, (int64_t)sizeof(vec) * vectors);
        uint32_t topic = b->topics[size] = partition.labels[word->token];
        if (__builtin_expect(topic != W2V_UNSEATED, 1)) {
            tally dish = tally_of(record[topic]);
            int32_t closes =
                takes_table(&documents, dish.customers, dish.tables, b->dice[LEAVE_DOCUMENT][size]);
            record[topic] -= dense_dish_of(1, closes);
            head->total -= dense_dish_of(1, closes);
            closed |= (uint32_t)closes << size;

            int32_t *customers = word->term.customers + topic, *tables = word->term.tables + topic;
            closes = takes_table(&words, *customers, *tables, b->dice[LEAVE_WORD][size]);
            word->weights[topic] = joining(&words, *customers -= 1, *tables -= closes);
            d->more_customers[topic] -= 1;
            d->more_tables[topic] -= closes;
            word->term.total.tables -= closes;
            fewer_tables += closes;
        }
        b->document_tables[size] = tally_of(head->total).tables;
        b->word_tables[size] = (int32_t)word->term.total.tables;
        b->records[size] = record;
        b->words[size++] = word;
    }
    b->size = size;
    c->root_customers -= fewer_tables;
    for (closed *= (uint32_t)c->block->shared_topics; closed; closed &= closed - 1)
        leave_base(c, b->topics[__builtin_ctz(closed)], b->dice[LEAVE_BASE][__builtin_ctz(closed)]);
}

INLINE vec odds_of(vec u) { return u / (1 - u); }

/* Works out all that the tokens share, and each one's scale and share. */
INLINE void weigh_batch(const chain *c, dense_chain *d, batch *b, uint32_t vectors) {
    const process words = c->words[0], documents = c->documents;
    for (uint32_t at = 0; at < vectors * LANES; at += LANES) {
        vec customers = load(d->customers + at) + as_floats(load_integers(d->more_customers + at));
        vec tables = load(d->tables + at) + as_floats(load_integers(d->more_tables + at));
        vec inverse = 1 / (words.strength + customers);
        store(d->inverses + at, inverse);
        store(d->openings + at, (words.strength + words.discount * tables) * inverse);
        store(d->bases + at, load(c->joins + at) + c->spread);
    }
    int64_t learnt = c->block->shared_words;
    float per_base = 1 / base_sum(c);
    float per_table = 1 / (float)(learnt * c->root_customers + d->cursors->term.siblings);
    for (int at = 0; at < ABREAST; at += LANES) {
        vec tables = as_floats(load_integers(b->document_tables + at));
        vec scale = (documents.strength + documents.discount * tables) * per_base;
        vec share = ((float)learnt * as_floats(load_integers(b->word_tables + at)) + 1) * per_table;
        store(b->scales + at, scale);
        store(b->shares + at, share);
        /* A table opens if these, times the rest of its weight, reach the weight of joining. */
        float *document = b->dice[OPEN_DOCUMENT] + at, *word = b->dice[OPEN_WORD] + at;
        store(document, odds_of(load(document)) * scale);
        store(word, odds_of(load(word)) * share);
    }
}

INLINE void draw_batch(chain *c, const dense_chain *d, batch *b, uint32_t vectors) {
    float discount = c->documents.discount;
    const float *inverses = d->inverses, *openings = d->openings, *bases = d->bases;
    uint32_t topics = c->topics, stride = (vectors + 1) * LANES;
    float *rising = d->rising;
    for (int i = 0; i < b->size; i++, rising += stride) {
        const float *weights = b->words[i]->weights;
        const int32_t *record = (const int32_t *)b->records[i];
        vec sum = {0}, share = splat(b->shares[i]), scale = splat(b->scales[i]);
        for (uint32_t at = 0; at < vectors * LANES; at += LANES) {
            vec chance = load(weights + at) * load(inverses + at) + share * load(openings + at);
            ivec dishes = load_integers(record + at);
            vec own = as_floats(dishes >> 16) - discount * as_floats(dishes & 0xFFFF);
            sum += (own + scale * load(bases + at)) * chance;
            store(rising + at, sum);
        }
    }
    /* Short loops let more tokens' steps overlap. */
    for (int i = 0; i < b->size; i++) {
        float total = finish_sums(d->rising + (uint32_t)i * stride, vectors);
        if (__builtin_expect(is_scored(c, b->words[i]->token), 0))
            score(c, total, tally_of(dense_head_of(&c->partition, b->records[i])->total).customers);
    }
    rising = d->rising;
    for (int i = 0; i < b->size; i++, rising += stride) {
        uint32_t topic = pick(rising, vectors, b->dice[PICK][i]);
        b->topics[i] = topic < topics ? topic : topics - 1;
    }
    for (int i = 0; i < b->size && c->turn.scatter; i++)
        if (is_scattered(c, b->words[i]->token)) b->topics[i] = (uint32_t)below(&c->random, topics);
}

/* Returns a bit for each cursor that has finished its word. */
INLINE uint32_t seat_batch(chain *c, dense_chain *d, const batch *b) {
    const w2v_partition partition = c->partition;
    const process documents = c->documents, words = c->words[0];
    int32_t more_tables = 0;
    uint32_t opened = 0, finished = 0;
    for (int i = 0; i < b->size; i++) {
        cursor *word = b->words[i];
        uint32_t topic = b->topics[i];
        tally dish = tally_of(b->records[i][topic]);
        int32_t opens = b->dice[OPEN_DOCUMENT][i] * d->bases[topic] >=
                        joining(&documents, dish.customers, dish.tables);
        b->records[i][topic] += dense_dish_of(1, opens);
        dense_head *head = dense_head_of(&partition, b->records[i]);
        head->total += dense_dish_of(1, opens);
        head->is_taken = 0;
        opened |= (uint32_t)opens << i;

        int32_t *customers = word->term.customers + topic, *tables = word->term.tables + topic;
        opens =
            b->dice[OPEN_WORD][i] * d->openings[topic] >= word->weights[topic] * d->inverses[topic];
        word->weights[topic] = joining(&words, *customers += 1, *tables += opens);
        d->more_customers[topic] += 1;
        d->more_tables[topic] += opens;
        word->term.total.tables += opens;
        more_tables += opens;
        partition.labels[word->token++] = (uint16_t)topic;
        finished |= (uint32_t)(word->token == word->stop) << (word - d->cursors);
    }
    c->root_customers += more_tables;
    for (opened *= (uint32_t)c->block->shared_topics; opened; opened &= opened - 1)
        enter_base(c, b->topics[__builtin_ctz(opened)], b->dice[OPEN_BASE][__builtin_ctz(opened)]);
    return finished;
}

INLINE void sample_batches(chain *c, dense_chain *d, uint32_t vectors) {
    batch b = {0};
    for (int left = BATCHES_PER_POLL; left && d->open; left--) {
        UNROLLED_FOR (int use = 0; use < PART; use++) roll(c, b.dice[use]);
        unseat_batch(c, d, &b, vectors);
        weigh_batch(c, d, &b, vectors);
        draw_batch(c, d, &b, vectors);
        advance_cursors(c, d, seat_batch(c, d, &b));
    }
}

static void sample_densely(chain *c) {
    dense_chain d = {0};
    float **arrays[] = {&d.customers, &d.tables, &d.inverses, &d.openings, &d.bases};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) *arrays[i] = take(c, 1);
    d.rising = take(c, 2 * ABREAST);
    d.more_customers = take(c, 1);
    d.more_tables = take(c, 1);
    for (uint32_t topic = c->topics; topic < c->width; topic++) d.customers[topic] = INFINITY;
    for (; d.open < c->turn.abreast; d.open++) {
        d.cursors[d.open].term.customers = take(c, 1);
        d.cursors[d.open].weights = take(c, 1);
        d.cursors[d.open].term.tables = take(c, 1);
        if (!open_word(c, d.cursors + d.open)) break;
    }
    for (settle_totals(c, &d); d.open && !stop_requested(c->turn.stop); settle_totals(c, &d)) {
        /* The loops over a few topics are unrolled. */
        switch (c->width) {
        case 16: sample_batches(c, &d, 16 / LANES); break;
        case 32: sample_batches(c, &d, 32 / LANES); break;
        case 64: sample_batches(c, &d, 64 / LANES); break;
        default: sample_batches(c, &d, c->width / LANES);
        }
    }
}

#endif
