/* Streams vectors of WIDTH 32-bit words.
 *
 * A group covers one slice of the arrays. In each of `steps` steps, a work-item moves WAYS vectors,
 * all loaded before any is used. On a GPU a group's items interleave; on a CPU a group is one item,
 * and each way is a region of its own. `way_stride` and `step_stride` say which.
 */
typedef VECTOR(u32, WIDTH) Words;
typedef VECTOR(f32, WIDTH) Floats;

#define EACH_WAY UNROLL for (int way = 0; way < WAYS; way++)

/* Every pass takes the next slice, so each compute unit reads the whole footprint. */
KERNEL read_words(GLOBAL const Words *a, GLOBAL u32 *totals, i32 steps, i64 step_stride,
                  i64 way_stride, u32 slices, i32 passes) {
    const i64 span = (i64)steps * WAYS * GROUP_SIZE;
    Words sums[WAYS];
    EACH_WAY sums[way] = SPLAT(u32, WIDTH, 0);
    u32 slice = GROUP_ID % slices;
    for (i32 pass = 0; pass < passes; pass++) {
        GLOBAL const Words *next = a + slice * span + LOCAL_ID;
        for (i32 step = 0; step < steps; step++, next += step_stride)
            EACH_WAY sums[way] = sums[way] + next[way * way_stride];
        slice = slice + 1 == slices ? 0 : slice + 1;
    }
    u32 total = 0;
    EACH_WAY UNROLL for (int i = 0; i < WIDTH; i++) total += LANE(u32, sums[way], i);
    totals[GLOBAL_ID] = total;
}

#define EACH_STEP                                                                          \
    for (i64 step = 0, at = (i64)GROUP_ID * steps * WAYS * GROUP_SIZE + LOCAL_ID; step < steps; \
         step++, at += step_stride)

/* Each word is a multiple of its place, because a GPU may compress data that repeats. */
KERNEL write_words(GLOBAL Words *out, u32 key, i32 steps, i64 step_stride, i64 way_stride) {
    Words lanes;
    UNROLL for (int i = 0; i < WIDTH; i++) LANE(u32, lanes, i) = i * key;
    EACH_STEP EACH_WAY {
        const i64 place = at + way * way_stride;
        STREAM(out + place, lanes + SPLAT(u32, WIDTH, (u32)place * WIDTH * key));
    }
}

KERNEL copy_words(GLOBAL Words *out, GLOBAL const Words *a, i32 steps, i64 step_stride,
                  i64 way_stride) {
    EACH_STEP {
        Words x[WAYS];
        EACH_WAY x[way] = a[at + way * way_stride];
        EACH_WAY STREAM(out + at + way * way_stride, x[way]);
    }
}

KERNEL triad_words(GLOBAL Floats *out, GLOBAL const Floats *a, GLOBAL const Floats *b, f32 alpha,
                   i32 steps, i64 step_stride, i64 way_stride) {
    EACH_STEP {
        Floats x[WAYS], y[WAYS];
        EACH_WAY x[way] = a[at + way * way_stride], y[way] = b[at + way * way_stride];
        EACH_WAY STREAM(out + at + way * way_stride, MAD(SPLAT(f32, WIDTH, alpha), y[way], x[way]));
    }
}
