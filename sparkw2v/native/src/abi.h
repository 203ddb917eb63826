/* What Python calls to train. library.py reads each abi.h to bind it, so keep them plain.
 *
 * The kernel's own words:
 *   stride  the floats in a row, with its padding
 *   slot    where a replica keeps its copy of a row; 0 means that it has none yet
 *   usage   the sum of rate * |label - p| / 2 over a row's updates, which tells the merge how much
 *           a replica has learned of that row
 *   bag     the rows whose mean is a word's input: its own, its subwords' and its features'
 *   tile    a few inputs against a few outputs, computed as one small matrix product (plan.h)
 *   strip   as many of a row's columns as the registers hold at once (tiles.h)
 *   frame   the tiles that shards score together, between two exchanges (frame.h) */
#ifndef W2V_ABI_H
#define W2V_ABI_H

#include <stdint.h>

#define W2V_EXPORT __attribute__((visibility("default")))

/* Rows are padded with zeros to a whole number of cache lines. */
#define W2V_ROW_ALIGNMENT 16

/* The parent of a tree's root. Any other parent is (inner node << 1 | turn). */
#define W2V_NO_PARENT UINT32_MAX

typedef enum {
    W2V_OK,
    W2V_NO_MEMORY,
    W2V_BAD_TOKEN,
    W2V_BAD_LENGTHS,
    W2V_STOPPED,
    W2V_BAD_DOCUMENT
} w2v_status;

/* Long calls poll this, and leave their work half done once it or an outer one is requested. */
typedef struct w2v_stop {
    int32_t requested;
    const struct w2v_stop *outer; /* or NULL */
} w2v_stop;

/* One bucket of Walker's alias table. */
typedef struct {
    uint32_t threshold; /* the bucket's own word wins below this, out of 2^32 */
    uint32_t alias;
} w2v_bucket;

/* A private view of a shared model: a row is copied when training first needs it. */
typedef struct {
    const float *base; /* [rows][stride], never written */
    float *copies;     /* [rows + 1][stride]; copy 0 stays zero. NULL while rows are only listed */
    uint32_t *slots;   /* [rows]: where each row's copy is, or 0. NULL if `copies` is the model */
    int64_t stride;
    uint32_t used;     /* copies handed out so far */
    uint32_t *origins; /* [rows + 1]: the row of each copy */
    int32_t rounded;   /* a copy starts as its row rounded to bfloat16 */
    int32_t compact;   /* every row was copied beforehand, and `base` is laid out as `copies` is */
} w2v_replica;

/* What to learn. Input rows come first; each output matrix starts at its own offset. */
typedef struct {
    const uint32_t *keep;     /* [words]: chance to survive subsampling, out of 2^32; or NULL */
    const uint32_t *parents;  /* [2 words - 1]: leaves, then inner nodes; or NULL */
    const float *rate_scales; /* [words - 1]: how much of its step a node takes in skip-gram */
    const w2v_bucket *noise;  /* [words]; NULL when negatives is 0 */
    int64_t words;
    int64_t size; /* floats in a vector, before padding */
    int64_t tree_offset;
    int64_t negative_offset;
    int64_t negatives;
    int64_t window;
    int32_t fixed_window;
    int32_t cbow;
    int32_t exact_cbow_gradient;
    int32_t forward_only;  /* a word is predicted only from those before it */
    const uint8_t *frozen; /* [frozen_rows]: input rows that must not move; or NULL */
    int64_t frozen_rows;
    /* A word's input is the mean of its own row and of bag_rows[bag_bounds[word]] up to the next
     * word's. Both are NULL if no word has more than its own. */
    const int64_t *bag_bounds;
    const uint32_t *bag_rows;
    const float *bag_scales; /* by row, up to document_offset: its weight in a bag's step */
    int64_t document_offset, documents; /* their rows join each prediction; there may be none */
    int32_t documents_only;             /* a word is predicted from its document alone */
    int32_t has_subwords;
} w2v_objective;

/* Words that negatives are drawn from evenly, but for the `skipped` ones from `first_skipped`. */
typedef struct {
    const uint32_t *words; /* [count + skipped] */
    int64_t count, first_skipped, skipped;
} w2v_noise;

typedef struct {
    const int32_t *tokens;
    const int64_t *lengths; /* of each sentence; they sum to token_count */
    int64_t token_count;
    int64_t sentence_count;
    uint64_t stream;             /* names the random numbers */
    float first_rate, last_rate; /* both 0: score the text and change nothing */
    const w2v_stop *stop;        /* or NULL; a frame keeps it until it is planned again */
    const int64_t *documents;    /* of each sentence, if the objective has documents */
    /* [inferred_count][stride]; or NULL. These stand for the documents' rows, and only they learn.
     * What a sentence draws then depends on its tokens, and not on the sentences before it. */
    float *inferred;
    int64_t inferred_count;
    w2v_noise noise; /* stands for the objective's, unless that leaves no word to draw */
} w2v_text;

/* The running second moment of the input rows, or the output rows, that a thread trains. */
typedef struct {
    float *direction; /* [stride]: the main one, of length 1 */
    float main;       /* the mean square along it */
    float total;      /* the mean square length */
    float weight;     /* of all the samples so far, which rises to 1 */
} w2v_moment;

/* Consecutive busy rows that are used about equally often, and are folded in turn. */
typedef struct {
    int64_t first, count, next;
    float pace; /* folds for each prediction */
    float due;
} w2v_tier;

/* The changes that were folded into a busy row so far. */
typedef struct {
    double count, usage;
} w2v_folds;

/* One thread's own copies of the busiest rows; see busy_rows.c. The replica's `slots` give those
 * rows the numbers from `marked_slot`, above all others, and the copies lie from `first_slot`. */
typedef struct {
    const uint32_t *shared_slots; /* where the threads' changes meet */
    const uint8_t *is_input;
    float *starts;    /* [rows][stride]: each copy as it was after its last fold */
    w2v_folds *folds; /* [rows]: by all the threads, which share this */
    w2v_folds *seen;  /* [rows]: those that this thread's copies have */
    w2v_tier *tiers;
    int64_t tier_count, batches;
    uint32_t marked_slot, first_slot;
    w2v_moment inputs, outputs;
    float coupling;   /* curvature for a usage and a moment of 1 */
    float rest_share; /* of the moment across the main direction: what one direction there has */
} w2v_busy_rows;

/* What belongs to one thread: its running totals, and its busy rows. */
typedef struct {
    float *usage;        /* by slot: the sum of rate * |label - p| / 2. Without bags, may be NULL */
    w2v_busy_rows *busy; /* or NULL */
    double loss;
    int64_t examples;    /* (context, target) pairs for skip-gram, windows for CBOW */
    int64_t predictions; /* binary decisions; an untrained model loses log 2 on each */
    int64_t kept;        /* tokens that survived subsampling */
} w2v_train_stats;

/* Rows of changes, each stored as whole numbers times one scale. */
typedef int8_t w2v_level;
#define W2V_TOP_LEVEL 127
typedef struct {
    w2v_level *levels; /* [count][size] */
    float *scales;     /* [count]; not finite where the row was not */
    int64_t count;
    int64_t size;
} w2v_packed;

/* How the values of some rows are stored, and read. */
typedef enum {
    W2V_FLOATS,
    W2V_ROUNDED_FLOATS, /* read as if they had been stored as bfloat16 */
    W2V_BFLOATS
} w2v_precision;

typedef struct {
    void *values;  /* [rows][pitch] */
    int64_t pitch; /* at least the vectors' size; any padding is zero */
    int32_t precision;
} w2v_rows;

/* One replica's changes to some rows, which rise. */
typedef struct {
    const uint32_t *rows;
    const float *usage;
    w2v_packed packed;
} w2v_delta;

/* For each row that any delta has: what its changes add up to. All have room for every row. */
typedef struct {
    uint32_t *rows;
    float *changes;  /* [count][stride] */
    float *usage;    /* summed */
    float *replicas; /* their effective number: (sum of usage)^2 / sum of usage^2 */
    float *touches;  /* their plain number */
    int64_t count;
} w2v_sums;

/* The digest of the headers that this build came from; see CMakeLists.txt. */
W2V_EXPORT int w2v_abi_version(void);
W2V_EXPORT int w2v_cpu_supports(const char *isa);

/* `rising` lists the words by rising count. Fills parents[2 words - 1]. */
W2V_EXPORT w2v_status w2v_build_huffman(const int64_t *counts, const int64_t *rising, int64_t words,
                                        uint32_t *parents);
/* totals[2 words - 1] comes with the leaves' values; each inner node gets the sum below it. */
W2V_EXPORT void w2v_sum_up_tree(const uint32_t *parents, int64_t words, double *totals);
/* `shares` has mean 1, and is used up. */
W2V_EXPORT w2v_status w2v_build_alias(double *shares, int64_t words, w2v_bucket *table);
/* Fills `sample` with as many words as there are tokens: the tokens in their order, each as often
 * as its word's weight asks for. bounds[parts + 1] rise from 0 and cut the tokens into parts. They
 * come back as the bounds of those parts in the sample. `total` gets the tokens' weight. */
W2V_EXPORT w2v_status w2v_resample(const int32_t *tokens, int64_t *bounds, int64_t parts,
                                   const float *weights, int64_t words, uint32_t *sample,
                                   double *total);

/* The edges that leave some nodes: of every `blocks` consecutive nodes, one. */
typedef struct {
    const int64_t *offsets; /* [rows + 1]; node n has the row n / blocks */
    const int32_t *targets; /* rising within a row */
    double *reach;          /* running sums of the weights within a row; or NULL */
    int32_t blocks;
} w2v_graph;

/* node2vec's factors. That of a step to a neighbour of the previous node is 1. */
typedef struct {
    uint64_t stream;
    double back, outward; /* 1 / p and 1 / q */
} w2v_walk_rule;

/* Walks that have all taken `step` - 1 steps. A node of -1 is none: before the start, or after a
 * sink. */
typedef struct {
    const int64_t *numbers; /* [count]; with the step, each names its random numbers */
    const int32_t *previous, *current;
    int64_t count, step;
} w2v_walkers;

/* Turns `reach` from the edges' weights into their running sums. */
W2V_EXPORT void w2v_sum_weights(const w2v_graph *graph, int64_t rows);
/* Completes paths[count][length] from their first nodes. The graph is whole. */
W2V_EXPORT void w2v_walk(const w2v_graph *graph, const w2v_walk_rule *rule, const int64_t *numbers,
                         int64_t count, int64_t length, int32_t *paths);
/* The two halves of one step of w2v_walk, for a graph in blocks. The first needs the current nodes'
 * edges, and fills bounds[count + 1], and `proposals` unless that is NULL. The second needs the
 * previous nodes' edges, and fills next[count]. */
W2V_EXPORT void w2v_propose_steps(const w2v_graph *graph, const w2v_walk_rule *rule,
                                  const w2v_walkers *walkers, int64_t *bounds, int32_t *proposals);
W2V_EXPORT void w2v_choose_steps(const w2v_graph *graph, const w2v_walk_rule *rule,
                                 const w2v_walkers *walkers, const int64_t *bounds,
                                 const int32_t *proposals, int32_t *next);

/* A row's usage over the last few frames. */
typedef struct {
    uint32_t row, frame;
    float usage;
} w2v_recent;
#define W2V_RECENT_ROWS (1 << 18)

/* Some columns of every row of a model. */
typedef struct {
    float *weights; /* [rows][stride] */
    int64_t stride, columns;
    float tolerance;    /* of a row's usage times the mean square length of the rows opposite */
    float input_leeway; /* input rows go undamped up to this many times as much */
    int32_t threads;    /* that apply frames at once */
    w2v_recent *recent; /* [W2V_RECENT_ROWS]; needed only with several threads */
    uint32_t frames;    /* applied so far */
} w2v_shard;

/* Floats after a frame's dot products: the mean square lengths of inputs and outputs, and zeros. */
#define W2V_FRAME_TRAILER 8
typedef struct w2v_frame w2v_frame;

W2V_EXPORT w2v_frame *w2v_new_frame(void);
W2V_EXPORT void w2v_free_frame(w2v_frame *frame);
/* Replaces what the frame held. Counts all but the loss. */
W2V_EXPORT w2v_status w2v_plan_frame(const w2v_objective *objective, const w2v_text *text,
                                     w2v_frame *frame, w2v_train_stats *stats);
/* How many floats its scores take, trailer included. */
W2V_EXPORT int64_t w2v_frame_dots(const w2v_frame *frame);

/* Gives a slot and an origin to each row that training the text will use. The replica has no
 * copies yet, and threads may share it. */
W2V_EXPORT w2v_status w2v_list_rows(const w2v_objective *objective, const w2v_text *text,
                                    w2v_replica *replica);

/* Copies those of the rows that the replica lacks. */
W2V_EXPORT void w2v_copy_rows(w2v_replica *replica, const uint32_t *rows, int64_t count);

/* The rest exists once per instruction set, as w2v_train_avx2 and so on. */
#ifdef W2V_ISA
#define W2V_JOIN_(name, isa) name##_##isa
#define W2V_JOIN(name, isa) W2V_JOIN_(name, isa)
#define W2V_PER_ISA(name) W2V_JOIN(name, W2V_ISA)

/* Threads may share a replica, each with its own stats. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_train)(const w2v_objective *objective, const w2v_text *text,
                                             w2v_replica *replica, w2v_train_stats *stats);

/* Folds in all that the thread's busy rows have yet to pass on. */
W2V_EXPORT void W2V_PER_ISA(w2v_fold_busy_rows)(const w2v_replica *replica, w2v_train_stats *stats);

/* packed[i] = after[after_rows[i]] - before[before_rows[i]]; `before` may be NULL. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_pack)(const float *after, const uint32_t *after_rows,
                                            const w2v_rows *before, const uint32_t *before_rows,
                                            int64_t stride, w2v_packed *packed);

/* to[i] = matrix[rows[i]], and its reverse. */
W2V_EXPORT void W2V_PER_ISA(w2v_gather)(const float *matrix, const uint32_t *rows, int64_t count,
                                        int64_t stride, w2v_rows *to);
W2V_EXPORT void W2V_PER_ISA(w2v_scatter)(float *matrix, const uint32_t *rows, int64_t count,
                                         int64_t stride, const w2v_rows *from);

/* Adds up, in their order, what the deltas hold for the `span` rows from `first`. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_sum_deltas)(const w2v_delta *deltas, int64_t count,
                                                  int64_t first, int64_t span, int64_t stride,
                                                  w2v_sums *sums);

/* matrix[rows[i]] += packed[i] */
W2V_EXPORT void W2V_PER_ISA(w2v_add)(float *matrix, const uint32_t *rows, int64_t stride,
                                     const w2v_packed *packed);

/* Damps sums[count][stride] in place; see docs/internals.md. `basis` is [size][stride] with a
 * direction in each column, `inverse` is its transpose, and `curvatures` is [stride]. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_damp)(float *sums, const float *usage, const float *replicas,
                                            int64_t count, int64_t size, int64_t stride,
                                            const float *basis, const float *inverse,
                                            const float *curvatures);

/* A few orthonormal directions. All that is at right angles to them has one curvature. */
typedef struct {
    const float *basis;      /* [size][count], with a direction in each column */
    const float *inverse;    /* [count][stride]: its transpose */
    const float *curvatures; /* [count] */
    int64_t count;           /* a multiple of W2V_ROW_ALIGNMENT; spare directions are zeros */
    float rest;
} w2v_subspace;

/* As w2v_damp, at a cost that is linear in `size`. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_damp_subspace)(float *sums, const float *usage,
                                                     const float *replicas, int64_t count,
                                                     int64_t size, int64_t stride,
                                                     const w2v_subspace *along);

/* Writes the shard's part of the frame's dot products; then takes their sums over all shards. */
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_score_frame)(const w2v_frame *frame, const w2v_shard *shard,
                                                   float *dots);
W2V_EXPORT w2v_status W2V_PER_ISA(w2v_apply_frame)(const w2v_frame *frame, w2v_shard *shard,
                                                   const float *dots, w2v_train_stats *stats);
#endif

#endif
