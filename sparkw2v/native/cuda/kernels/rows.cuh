// A row of the model, spread over a warp's registers.
#pragma once

#include "job.cuh"

// Lane l has columns l, l + 32 and so on: each access of the warp is then 128 adjacent bytes,
// and no lane ever reads what another wrote, so that nothing needs a barrier.
template <int COLUMNS> struct Row {
    float at[COLUMNS];

    INLINE void add(float factor, const Row &other) {
        UNROLLED_FOR (int k = 0; k < COLUMNS; k++) at[k] += factor * other.at[k];
    }

    // This lane's part of the dot product.
    INLINE float dot(const Row &other) const {
        float sum = 0;
        UNROLLED_FOR (int k = 0; k < COLUMNS; k++) sum += at[k] * other.at[k];
        return sum;
    }

    // Loads the row past the L1 cache, which would miss other multiprocessors' writes.
    INLINE static Row fetch(const KernelArgs &job, u32 row) {
        const float *from = first_column(job, row);
        Row found;
        UNROLLED_FOR (int k = 0; k < COLUMNS; k++)
            found.at[k] = exists(job, k) ? __ldcg(from + k * LANES) : 0;
        return found;
    }

    // Adds atomically, so that no update is lost however many warps share the row.
    INLINE void add_to(const KernelArgs &job, u32 row) const {
        float *to = first_column(job, row);
        UNROLLED_FOR (int k = 0; k < COLUMNS; k++)
            if (exists(job, k)) atomicAdd(to + k * LANES, at[k]);
    }

  private:
    INLINE static float *first_column(const KernelArgs &job, u32 row) {
        return job.weights + (u64)row * (u64)job.stride + threadIdx.x;
    }

    INLINE static bool exists(const KernelArgs &job, int k) {
        return k < COLUMNS - 1 || k * LANES + (int)threadIdx.x < job.stride;
    }
};

// The rate of a row that many warps move at once, unaware of each other; see training.py.
INLINE float crowded_rate(float rate, float visits, float crowding) {
    return __fdividef(rate, fmaxf(1, rate * visits * crowding));
}
