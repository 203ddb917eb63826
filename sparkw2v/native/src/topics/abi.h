/* What Python calls for topics. library.py reads this file, as it does ../abi.h.
 *
 * A Pitman-Yor process is a Chinese restaurant. Only two counts are kept for each dish: its
 * customers and its tables. The dishes of a document are topics. A topic has one restaurant for
 * each level of terms, and a table at one level is a customer at the next. */
#ifndef W2V_TOPICS_ABI_H
#define W2V_TOPICS_ABI_H

#include "../abi.h"

#define W2V_MAX_LEVELS 8

/* A token's label is its topic, plus W2V_OPENER on one token for each table of its document. */
#define W2V_OPENER 0x8000
#define W2V_UNSEATED 0xFFFF

/* The sizes of the two parts of a table of singles; see seating.c. */
#define W2V_EXACT_CUSTOMERS 1024
#define W2V_SINGLES_STRIDE 1040
#define W2V_SADDLE_STEPS 1024

typedef struct {
    double discount, strength;
    const float *singles; /* from w2v_tabulate_singles */
} w2v_prior;

typedef struct {
    int64_t customers, tables;
} w2v_total;

/* The counts of each term in each topic, as compressed sparse rows with sorted topics. */
typedef struct {
    int64_t *starts; /* [rows + 1] */
    int32_t *topics;
    int64_t *counts; /* customers << 32 | tables */
} w2v_cells;

typedef struct {
    int64_t topics, levels, rows;
    const int32_t *parents;  /* [rows]: the coarser term, or `rows` at the last level */
    const int32_t *siblings; /* [rows]: how many terms have that parent, this one included */
    w2v_cells cells;
    w2v_total *totals; /* [levels + 1][topics]: each level's sums, then the shared process */
    int32_t shared_topics, shared_words;
    w2v_prior documents, shared, words[W2V_MAX_LEVELS];
} w2v_topic_model;

typedef struct {
    const int32_t *tokens; /* rows of the first level */
    const int64_t *bounds; /* [count + 1] */
    int64_t count;
} w2v_documents;

/* The sizes of the records of documents, in bytes; see records.h. */
#define W2V_RECORD_UNIT 32
#define W2V_GROUP_BYTES 160
#define W2V_GROUP_DISHES 16

/* Records are fetched this many tokens early, so `places` has as many more entries. */
#define W2V_TOKENS_AHEAD 2

/* The documents that one thread samples, with their tokens sorted by word. */
typedef struct {
    int64_t documents, tokens, topics;
    int64_t dense_bytes;    /* of every record; or 0 if they are sparse */
    uint8_t *records;       /* each document's restaurant */
    const uint32_t *firsts; /* [documents]: where its record starts, in units */
    const uint32_t *places; /* [tokens]: likewise, of the token's document */
    uint16_t *labels;       /* [tokens], without W2V_OPENER */
} w2v_partition;

#define W2V_MOST_ABREAST 16

/* A partition's turn with one block of terms. The block is a model whose rows have room for all
 * the cells that they can come to have, and whose totals are those of all blocks. */
typedef struct {
    uint64_t stream;
    int64_t words;         /* tokens of this row and later ones are left out */
    const int64_t *starts; /* [words + 1]: each word's first token */
    int32_t *sizes;        /* [rows]: the cells in use, updated */
    int64_t score_mask;    /* a token adds to the likelihood if its number has none of these bits */
    int32_t scatter;       /* unseated tokens get a topic at random */
    int32_t abreast;       /* tokens that may be drawn at once, from 1; see dense.h */
    const w2v_stop *stop;  /* or NULL */
    double likelihood;
    int64_t scored;
} w2v_turn;

W2V_EXPORT void w2v_tabulate_singles(double discount, float *singles);
/* The chance that a given customer of each dish sits alone. */
W2V_EXPORT void w2v_single_chances(const w2v_prior *prior, const w2v_total *dishes, int64_t count,
                                   double *chances);
/* Draws a seating for each dish, and returns its power of (1 - discount). */
W2V_EXPORT int64_t w2v_count_fresh(const w2v_prior *prior, const w2v_total *dishes, int64_t count,
                                   uint64_t stream);

/* Copies the first cells of each row. */
W2V_EXPORT void w2v_copy_cells(const w2v_cells *from, const w2v_cells *to, const int32_t *sizes,
                               int64_t rows);

/* Fills the records, which start as zeros, from labels that have W2V_OPENER, and clears that. */
W2V_EXPORT void w2v_seat_documents(const w2v_partition *partition);
/* The reverse, which uses up the records' tables. */
W2V_EXPORT void w2v_mark_openers(const w2v_partition *partition);
/* Puts each sparse record's dishes in order, so that a sweep does not depend on how they came. */
W2V_EXPORT w2v_status w2v_sort_dishes(const w2v_partition *partition);
/* Fills each document's totals, and returns `w2v_count_fresh` of all their dishes. */
W2V_EXPORT int64_t w2v_tally_documents(const w2v_partition *partition, const w2v_prior *prior,
                                       uint64_t stream, w2v_total *totals);

#ifdef W2V_ISA
/* Samples the partition's tokens of the block's words, and updates all counts in place. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_sample_block)(const w2v_topic_model *block,
                                                    const w2v_partition *partition, w2v_turn *turn);

/* Fills mixtures[documents][topics], which starts as zeros. Each document has its own stream. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_infer_topics)(const w2v_topic_model *model,
                                                    const w2v_documents *documents, int64_t sweeps,
                                                    const uint64_t *streams, double *mixtures);
#endif

#endif
