/* Folds a thread's own copies of the busiest rows into those that the threads share. Compiled once
 * per instruction set.
 *
 * Threads that all write the top of the tree, or the commonest words, spend their time passing
 * those cache lines around. So each trains copies of its own, and adds a copy's change to the
 * shared row after some dozens of uses. Other threads may meanwhile have mended the same error, so
 * the change is damped as a merge of replicas is (docs/internals.md), along one main direction
 * and across it. Folding a quarter as often is a little faster, but CBOW loses on analogies. */
#include "tiles.h"

/* The weight of a new sample in the running moments, of which there is one for each batch. */
#define SAMPLE_WEIGHT (1.0f / 128)
#define FOLDS_AHEAD 2

INLINE float dot(const float *a, const float *b, int64_t width) {
    vec sums = {0};
    for (int64_t d = 0; d < width; d += LANES) sums += load(a + d) * load(b + d);
    return total_of(sums);
}

/* Takes a row into the second moment of its side, by one step of Oja's power iteration. */
static void observe(w2v_moment *moment, const float *row, int64_t width) {
    float *direction = moment->direction, square = dot(row, row, width);
    if (!(square > 1e-12f && square < 1e12f)) return;
    moment->weight += SAMPLE_WEIGHT * (1 - moment->weight);
    float weight =
        SAMPLE_WEIGHT / moment->weight; /* 1 at first, so that no zeros are averaged in */
    float along = moment->main ? dot(row, direction, width) : sqrtf(square);
    float kept = (1 - weight) * moment->main, added = weight * along;
    for (int64_t d = 0; d < width; d += LANES)
        store(direction + d, kept * load(direction + d) + added * load(row + d));
    moment->main = sqrtf(dot(direction, direction, width));
    moment->total += weight * (square - moment->total);
    float scale = moment->main ? 1 / moment->main : 0;
    for (int64_t d = 0; d < width; d += LANES) store(direction + d, scale * load(direction + d));
}

/* Along a direction of that curvature, a thread closes about x / (1 + x) of the way to the optimum.
 * So many changes together may close the whole way, and no more. */
INLINE float damping(float curvature, float changes) {
    float together = changes * curvature / (1 + curvature);
    return together > 1 ? 1 / together : 1;
}

INLINE void fold_row(const workspace *w, w2v_busy_rows *busy, int64_t at) {
    uint32_t own_slot = busy->first_slot + (uint32_t)at, shared_slot = busy->shared_slots[at];
    float *own = row_at(w, own_slot), *shared = row_at(w, shared_slot);
    float *start = busy->starts + at * w->stride, used = w->usage[own_slot];
    const w2v_moment *opposite = busy->is_input[at] ? &busy->outputs : &busy->inputs;
    /* This change competes with those that came since the copy was fresh. They are few if most
     * threads have no core, and many if this one had none. Their mean usage sets the damping: by
     * its own, a change would count the less, the more it had to tell. */
    w2v_folds now = busy->folds[at], *seen = busy->seen + at;
    if (used != 0) busy->folds[at] = now = (w2v_folds){now.count + 1, now.usage + used};
    float rivals = fmaxf((float)(now.count - seen->count), 1);
    float scale = busy->coupling * fmaxf((float)(now.usage - seen->usage), used) / rivals;
    *seen = now;
    float rest = busy->rest_share * (opposite->total - opposite->main);
    float across = damping(scale * (rest > 0 ? rest : 0), rivals);
    float along = damping(scale * opposite->main, rivals);
    vec sums = {0};
    for (int64_t d = 0; d < w->width; d += LANES)
        sums += (load(own + d) - load(start + d)) * load(opposite->direction + d);
    float extra = (along - across) * total_of(sums);
    for (int64_t d = 0; d < w->width; d += LANES) {
        vec change = load(own + d) - load(start + d);
        vec folded = load(shared + d) + across * change + extra * load(opposite->direction + d);
        if (used != 0) store(shared + d, folded);
        store(own + d, folded);
        store(start + d, folded);
    }
    w->usage[shared_slot] += across * used;
    w->usage[own_slot] = 0;
}

static void fold_tier(const workspace *w, w2v_busy_rows *busy, w2v_tier *tier, int64_t count) {
    int64_t ahead = tier->next;
    for (int64_t done = -FOLDS_AHEAD; done < count; done++) {
        const float *shared = row_at(w, busy->shared_slots[tier->first + ahead]);
        const float *start = busy->starts + (tier->first + ahead) * w->stride;
        if (done + FOLDS_AHEAD < count)
            for (int64_t d = 0; d < w->width && d < PREFETCHED_FLOATS; d += LINE) {
                __builtin_prefetch(shared + d, 1);
                __builtin_prefetch(start + d, 1);
            }
        __builtin_prefetch(busy->folds + tier->first + ahead, 1);
        if (++ahead == tier->count) ahead = 0;
        if (done < 0) continue;
        fold_row(w, busy, tier->first + tier->next);
        if (++tier->next == tier->count) tier->next = 0;
    }
}

void W2V_PER_ISA(w2v_fold_due_rows)(const workspace *w, const w2v_tile *tiles, int count,
                                    int cbow) {
    w2v_busy_rows *busy = w->busy;
    if (!count || !w->learn) return;
    /* Only the last tile's inputs are sure to be composed still. */
    const w2v_tile *last = tiles + count - 1, *any = tiles + busy->batches % count;
    const uint32_t *outputs = w->listed ? w->listed->slots : any->outputs;
    for (const w2v_tile *tile = tiles; w->listed && tile < any; tile++)
        outputs += tile->output_count;
    observe(&busy->inputs, cbow ? w->hidden : input_at(w, tile_input(last, 0)), w->width);
    /* Where the top is set apart, any of its nodes stands for those on the path. */
    const int64_t turn = busy->batches++ / 7;
    const int64_t at = turn % (any->output_count + (w->top ? w->top->depths[any->entry] : 0));
    const uint32_t output = at < any->output_count ? outputs[at] : w->top->slots[turn % TOP_NODES];
    observe(&busy->outputs, row_at(w, output), w->width);
    int predictions = 0;
    for (int i = 0; i < count; i++) predictions += tiles[i].closes;
    for (w2v_tier *tier = busy->tiers; tier < busy->tiers + busy->tier_count; tier++) {
        tier->due += tier->pace * (float)predictions;
        if (tier->due < 1) continue;
        int64_t due = (int64_t)tier->due;
        tier->due -= (float)due;
        fold_tier(w, busy, tier, due < tier->count ? due : tier->count);
    }
}

void W2V_PER_ISA(w2v_fold_busy_rows)(const w2v_replica *replica, w2v_train_stats *stats) {
    w2v_busy_rows *busy = stats->busy;
    workspace w = {.copies = replica->copies,
                   .stride = replica->stride,
                   .width = replica->stride,
                   .usage = stats->usage};
    for (int64_t i = 0; i < busy->tier_count; i++)
        fold_tier(&w, busy, busy->tiers + i, busy->tiers[i].count);
}
