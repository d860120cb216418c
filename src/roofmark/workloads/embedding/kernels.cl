/* Pools every table in one launch. Neighbouring work-items share a bag: each sums one piece of
 * every row, so a row is one coalesced request and nothing passes between them.
 *
 * The host defines INDEX, OFFSET, WEIGHT_BITS (0 for none), OUT_BITS, OUT_IS_BFLOAT, UNPOOLED,
 * WIDE_HEADERS, and KINDS, with a bit for each kind of row that the tables hold. No index or offset
 * is trusted: a bad one is skipped and sets `fault`.
 */
#define IN_FLIGHT 4
#define ALWAYS_INLINE __attribute__((always_inline))
#define PRUNED (-1)
#define CLIP_LIMIT 65504.0f

/* Kinds, as in gpu_tables.py. */
#define INT2 0
#define INT4 1
#define INT8 2
#define FP8 3
#define FP16 4
#define FP32 5
#define BITS(kind) (kind == INT2 ? 2 : kind == INT4 ? 4 : kind <= FP8 ? 8 : kind == FP16 ? 16 : 32)
/* A piece is 16 bytes, or fewer where that would be more than 16 values. */
#define MAX_COLUMNS 16
#define COLUMNS(kind) (BITS(kind) > 8 ? 128 / BITS(kind) : MAX_COLUMNS)
#define WORDS(kind) (COLUMNS(kind) * BITS(kind) / 32)

typedef struct {
    i64 codes, headers, rows, column, earlier_pieces; /* Places are in bytes, and `column` in values. */
    i32 dim, pieces, kind, header_bytes;
} Table;

/* Strided vectors of a batch, and what to make of them. Steps are in elements. */
typedef struct {
    i64 indices_start, indices_step, offsets_start, offsets_step, weights_start, weights_step;
    i64 index_count, batch, width;
    i32 table_count, pieces_each; /* 0 where tables differ in pieces. */
    i32 mean, clip;
} Call;

#if WEIGHT_BITS == 16
typedef u16 Weight;
#define FROM_WEIGHT(x) f32_of_f16(x)
#else
typedef f32 Weight;
#define FROM_WEIGHT(x) (x)
#endif

#if OUT_BITS == 32
#define OUT f32
#define OUT_LANES 4
#define TO_OUT(x) (x)
#else
#define OUT u16
#define OUT_LANES 8
#define TO_OUT(x) (OUT_IS_BFLOAT ? bf16_of_f32(x) : f16_of_f32(x))
#endif

/* `kind` is a constant in every call of these, so each copy keeps only its own branch. */
ALWAYS_INLINE FUNCTION void load_piece(const int kind, GLOBAL const u8 *piece, u32 *words) {
    if (WORDS(kind) == 4) {
        VECTOR(u32, 4) loaded = *(GLOBAL const VECTOR(u32, 4) *)piece;
        UNROLL for (int i = 0; i < 4; i++) words[i] = LANE(u32, loaded, i);
    } else if (WORDS(kind) == 2) {
        VECTOR(u32, 2) loaded = *(GLOBAL const VECTOR(u32, 2) *)piece;
        UNROLL for (int i = 0; i < 2; i++) words[i] = LANE(u32, loaded, i);
    } else {
        words[0] = *(GLOBAL const u32 *)piece;
    }
}

ALWAYS_INLINE FUNCTION f32 value_at(const int kind, const u32 *words, const int column) {
    const u32 field = words[column * BITS(kind) / 32] >> column * BITS(kind) % 32;
    if (kind == FP32) return F32_OF_BITS(field);
    if (kind == FP16) return f32_of_f16((u16)field);
    /* In a float16's sign and lowest exponent bits, an fp8 reads 256 times too low. */
    if (kind == FP8) return 256 * f32_of_f16((u16)((field & 0x80) << 8 | (field & 0x7F) << 7));
    /* A code in the mantissa of 2^23. GPUs convert integers at a fraction of their adding rate. */
    return F32_OF_BITS(0x4B000000 | (field & ((1 << BITS(kind) % 32) - 1))) - 8388608.0f;
}

/* Writes the first `count` sums, and clears them all. */
ALWAYS_INLINE FUNCTION void write_piece(const int kind, GLOBAL OUT *out, i64 at, i32 count,
                                        f32 *sums, f32 bias, f32 factor, i32 clip) {
    OUT results[MAX_COLUMNS];
    UNROLL for (int i = 0; i < MAX_COLUMNS; i++) {
        f32 x = (sums[i] + bias) * factor;
        if (clip) x = x > CLIP_LIMIT ? CLIP_LIMIT : x < -CLIP_LIMIT ? -CLIP_LIMIT : x;
        results[i] = TO_OUT(x);
        sums[i] = 0;
    }
    UNROLL for (int first = 0; first < MAX_COLUMNS; first += OUT_LANES) {
        if (first + OUT_LANES <= COLUMNS(kind) && first + OUT_LANES <= count && at % OUT_LANES == 0) {
            VECTOR(OUT, OUT_LANES) wide;
            UNROLL for (int i = 0; i < OUT_LANES; i++) LANE(OUT, wide, i) = results[first + i];
            *(GLOBAL VECTOR(OUT, OUT_LANES) *)(out + at + first) = wide;
        } else {
            UNROLL for (int i = first; i < first + OUT_LANES; i++)
                if (i < COLUMNS(kind) && i < count) out[at + i] = results[i];
        }
    }
}

/* Says whether an index was bad. */
ALWAYS_INLINE FUNCTION bool pool_piece(const int kind, const Table table, const Call call, i64 bag,
                                       i32 piece, i64 begin, i64 end, GLOBAL const u8 *storage,
                                       GLOBAL const INDEX *indices, GLOBAL const Weight *weights,
                                       GLOBAL OUT *out) {
    const i32 column = piece * COLUMNS(kind), count = table.dim - column;
    const u32 stride = table.pieces * WORDS(kind) * 4;
    GLOBAL const u8 *codes = storage + table.codes + piece * WORDS(kind) * 4;
    f32 sums[MAX_COLUMNS], bias = 0;
    UNROLL for (int i = 0; i < MAX_COLUMNS; i++) sums[i] = 0;
    bool bad = false;
    INDEX coming[IN_FLIGHT];
#define READ_INDICES(from) \
    UNROLL for (int i = 0; i < IN_FLIGHT; i++) \
        coming[i] = (from) + i < end ? indices[call.indices_start + ((from) + i) * call.indices_step] : PRUNED
    READ_INDICES(begin);
    for (i64 at = begin; at < end; at += IN_FLIGHT) {
        /* Every load of a round is issued before any is used, the next round's indices among them. */
        u32 words[IN_FLIGHT][4], headers[IN_FLIGHT][2];
        Weight factors[IN_FLIGHT];
        bool present[IN_FLIGHT];
        UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            const i64 row = coming[i];
            present[i] = (u64)row < (u64)table.rows;
            if (present[i]) {
                load_piece(kind, codes + row * stride, words[i]);
                factors[i] = WEIGHT_BITS ? weights[call.weights_start + (at + i) * call.weights_step] : 1;
                GLOBAL const u32 *header = (GLOBAL const u32 *)(storage + table.headers + row * table.header_bytes);
                if (kind <= INT8) headers[i][0] = header[0];
                if (kind <= INT8 && WIDE_HEADERS && table.header_bytes == 8) headers[i][1] = header[1];
            }
            bad |= !present[i] && row != PRUNED;
        }
        READ_INDICES(at + IN_FLIGHT);
        UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            if (present[i]) {
                f32 scale = FROM_WEIGHT(factors[i]);
                if (kind <= INT8) {
                    const bool wide = WIDE_HEADERS && table.header_bytes == 8;
                    bias += scale * (wide ? F32_OF_BITS(headers[i][1]) : f32_of_f16((u16)(headers[i][0] >> 16)));
                    scale *= wide ? F32_OF_BITS(headers[i][0]) : f32_of_f16((u16)headers[i][0]);
                }
                UNROLL for (int c = 0; c < MAX_COLUMNS; c++)
                    if (c < COLUMNS(kind)) sums[c] += scale * value_at(kind, words[i], c);
            }
            if (UNPOOLED && at + i < end) {
                write_piece(kind, out, (at + i) * call.width + column, count, sums, bias, 1, call.clip);
                bias = 0;
            }
        }
    }
    const f32 factor = call.mean && end > begin ? 1 / (f32)(end - begin) : 1;
    if (!UNPOOLED)
        write_piece(kind, out, bag * call.width + table.column + column, count, sums, bias, factor, call.clip);
    return bad;
}

KERNEL pool_bags(GLOBAL const u8 *RESTRICT storage, GLOBAL const Table *RESTRICT tables,
                 GLOBAL const INDEX *RESTRICT indices, GLOBAL const OFFSET *RESTRICT offsets,
                 GLOBAL const Weight *RESTRICT weights, GLOBAL OUT *RESTRICT out,
                 GLOBAL u32 *RESTRICT fault, const Call call) {
    /* Work-items run table by table, then bag by bag, then piece by piece. */
    const i64 item = GLOBAL_ID;
    i32 low = 0, high = call.table_count;
    if (call.pieces_each) {
        const i64 found = item / (call.batch * call.pieces_each);
        if (found >= high) return;
        low = (i32)found, high = low + 1;
    }
    while (high - low > 1) {
        const i32 middle = (low + high) / 2;
        if (tables[middle].earlier_pieces * call.batch <= item) low = middle;
        else high = middle;
    }
    const Table table = tables[low];
    const i64 within = item - table.earlier_pieces * call.batch, bag = within / table.pieces;
    if (bag >= call.batch) return;
    const i32 piece = (i32)(within - bag * table.pieces);

    const i64 number = low * call.batch + bag;
    const i64 begin = offsets[call.offsets_start + number * call.offsets_step];
    const i64 end = offsets[call.offsets_start + (number + 1) * call.offsets_step];
    if (begin < 0 || begin > end || end > call.index_count || (number == 0 && begin != 0) ||
        (number + 1 == call.table_count * call.batch && end != call.index_count)) {
        ATOMIC_OR(fault, 1u);
        return;
    }
    bool bad = false;
#define POOL(KIND) \
    if ((KINDS >> KIND & 1) && (KINDS == 1 << KIND || table.kind == KIND)) \
        bad = pool_piece(KIND, table, call, bag, piece, begin, end, storage, indices, weights, out)
    POOL(INT2);
    POOL(INT4);
    POOL(INT8);
    POOL(FP8);
    POOL(FP16);
    POOL(FP32);
    if (bad) ATOMIC_OR(fault, 1u);
}
