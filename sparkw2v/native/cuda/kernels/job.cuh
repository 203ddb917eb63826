// What a launch is given, and what it gives back. kernel_args.py mirrors both structs.
#pragma once

// NVRTC has no standard headers.
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__
#define UNROLLED_FOR _Pragma("unroll") for

// Every thread block is one warp, so threadIdx.x is the lane.
constexpr int LANES = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFF;
constexpr u32 NONE = 0xFFFFFFFF; // no row; also the parent of a tree's root

// A word that survived subsampling, and how far its context reaches on each side.
struct Window {
    u32 word;
    int before, after;
};

struct KernelTotals {
    double loss;
    u64 examples, predictions, kept; // as in abi.h
    u64 rows_moved;                  // reads and writes of rows in the GPU's memory
};

// The tables and settings are those of w2v_objective in abi.h.
struct KernelArgs {
    float *weights; // [rows][stride]
    float *usage;   // [rows]
    const u32 *keep, *parents;
    const float *rate_scales;
    const u32 *noise;
    const unsigned char *frozen;
    const float *visits; // [rows]: the share of windows that use each row
    const u32 *tokens;
    const int *starts; // [sentences + 1]
    Window *windows;   // [token_count]
    KernelTotals *totals;
    u64 stream;
    u32 words, negative_offset;
    int stride, negatives, window, fixed_window, forward_only, exact_cbow_gradient;
    int token_count, sentences;
    int slots; // input rows that a warp holds
    float first_rate, last_rate;
    float input_crowding, output_crowding, writers; // see training.py
};

static_assert(sizeof(KernelArgs) == JOB_BYTES, "kernel_args.py and job.cuh disagree");

// SplitMix64's number `index` of a stream. Any lane can draw any number, in any order.
INLINE u64 random_at(u64 stream, u64 index) {
    u64 z = stream + (index + 1) * 0x9E3779B97F4A7C15ull;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ z >> 27) * 0x94D049BB133111EBull;
    return z ^ z >> 31;
}

// Each position of the text has a stream for each purpose.
enum Purpose { SURVIVAL, RADIUS, NOISE, WRITING, PURPOSES };

INLINE u64 draw(const KernelArgs &job, int position, Purpose purpose) {
    return random_at(job.stream, (u64)position * PURPOSES + purpose);
}
