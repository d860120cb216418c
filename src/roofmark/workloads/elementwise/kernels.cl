/* Elementwise operations over a plan of NDIM dimensions, innermost first.
 *
 * T is the type that computes, and WRAPPING its unsigned twin if it is an integer. The output is
 * stored as OUT_T through NARROW, and the operands as A_T and B_T through A_WIDEN and B_WIDEN.
 * A_ACCESS and B_ACCESS say how each operand is walked along dimension 0.
 */
#define BY_VALUE 0
#define CONTIGUOUS 1
#define STRIDED 2
#define TILED 3

#define W(x) ((WRAPPING)(x))
#if IS_FLOAT
#define SCALED(a, b, alpha) (a + alpha * b)
#define MAGNITUDE(a) fabs(a)
#else
#define SCALED(a, b, alpha) (T)(W(a) + W(alpha) * W(b))
#define MAGNITUDE(a) (a < 0 ? (T)-W(a) : a)
#endif

#define OP_add SCALED(a, b, alpha)
#define OP_subtract SCALED(a, b, (T)-W(alpha))
#define OP_multiply (T)(W(a) * W(b))
#define OP_divide a / b
#define OP_minimum (a < b || a != a ? a : b)
#define OP_maximum (a > b || a != a ? a : b)
#define OP_positive a
#define OP_negative (T)-W(a)
#define OP_absolute MAGNITUDE(a)
#define OP_square (T)(W(a) * W(a))
#define OP_sqrt sqrt(a)

FUNCTION OUT_T evaluate(T a, T b, T alpha) { return NARROW(OPERATION); }

/* In elements. Array 0 is the output. */
typedef struct {
    i64 size[NDIM], stride[3][NDIM], start[3];
} Layout;

#define ARGUMENTS                                                                              \
    GLOBAL OUT_T *out, GLOBAL const A_T *a, GLOBAL const B_T *b, T a_value, T b_value, T alpha, \
        Layout layout
#define A_AT(place) (A_ACCESS == BY_VALUE ? a_value : (T)A_WIDEN(a[place]))
#define B_AT(place) (B_ACCESS == BY_VALUE ? b_value : (T)B_WIDEN(b[place]))
#define SIZE(dim) ((INDEX)layout.size[dim])
#define STRIDE(array, dim) ((INDEX)layout.stride[array][dim])

/* Declares `at`: where each array stands at the position `rest` in dimensions `first` and up. */
#define LOCATE(first, rest)                                                        \
    INDEX at[3];                                                                   \
    UNROLL for (int n = 0; n < 3; n++) at[n] = (INDEX)layout.start[n];             \
    UNROLL for (int dim = first; dim < NDIM; dim++) {                              \
        const INDEX position = dim == NDIM - 1 ? rest : rest % SIZE(dim);          \
        UNROLL for (int n = 0; n < 3; n++) at[n] += position * STRIDE(n, dim);     \
        if (dim < NDIM - 1) rest /= SIZE(dim);                                     \
    }

#if A_ACCESS != TILED && B_ACCESS != TILED

/* A work-item takes WIDTH neighbours in a row. Above 1, contiguous arrays are aligned for that. */
KERNEL rows(ARGUMENTS, i64 items) {
    if (GLOBAL_ID >= items) return;
    const INDEX item = (INDEX)GLOBAL_ID, per_row = (SIZE(0) + WIDTH - 1) / WIDTH;
    INDEX rest = NDIM == 1 ? 0 : item / per_row;
    const INDEX column = (item - rest * per_row) * WIDTH;
    LOCATE(1, rest)
    UNROLL for (int n = 0; n < 3; n++) at[n] += column * STRIDE(n, 0);

    if (column + WIDTH > SIZE(0)) {
        for (INDEX i = 0; i < SIZE(0) - column; i++)
            out[at[0] + i] = evaluate(A_AT(at[1] + i * STRIDE(1, 0)), B_AT(at[2] + i * STRIDE(2, 0)), alpha);
        return;
    }

    VECTOR(A_T, WIDTH) x;
    VECTOR(B_T, WIDTH) y;
    VECTOR(OUT_T, WIDTH) results;
    if (A_ACCESS == CONTIGUOUS) x = *(GLOBAL const VECTOR(A_T, WIDTH) *)(a + at[1]);
    if (B_ACCESS == CONTIGUOUS) y = *(GLOBAL const VECTOR(B_T, WIDTH) *)(b + at[2]);
    UNROLL for (int i = 0; i < WIDTH; i++) {
        LANE(OUT_T, results, i) = evaluate(
            A_ACCESS == CONTIGUOUS ? (T)A_WIDEN(LANE(A_T, x, i)) : A_AT(at[1] + i * STRIDE(1, 0)),
            B_ACCESS == CONTIGUOUS ? (T)B_WIDEN(LANE(B_T, y, i)) : B_AT(at[2] + i * STRIDE(2, 0)),
            alpha);
    }
    GLOBAL VECTOR(OUT_T, WIDTH) *target = (GLOBAL VECTOR(OUT_T, WIDTH) *)(out + at[0]);
    if (STREAMING) STREAM(target, results);
    else *target = results;
}

#else

/* A work-item's cells of the square. Neighbouring work-items differ in `inner`. */
#define CELLS (TILE * TILE / TILE_GROUP)
#define EACH_CELL UNROLL for (int k = 0; k < CELLS; k++)
#define OUTER ((int)(LOCAL_ID + k * TILE_GROUP) / TILE)
#define INNER ((int)(LOCAL_ID + k * TILE_GROUP) % TILE)
#define INSIDE(c, r) (column + (c) < SIZE(0) && row + (r) < SIZE(1))
#define PLACE(n, c, r) (at[n] + (column + (c)) * STRIDE(n, 0) + (row + (r)) * STRIDE(n, 1))
#define READ(array, n, c, r) (INSIDE(c, r) ? array[PLACE(n, c, r)] : 0)
#define FETCH(access, array, n)                         \
    (access == BY_VALUE ? 0                             \
     : access == TILED  ? READ(array, n, OUTER, INNER)  \
                        : READ(array, n, INNER, OUTER))

/* A group takes a square. It reads a transposed operand along that operand's own rows, and turns
 * it in shared memory. Every load is issued before any is used.
 */
KERNEL tiles(ARGUMENTS) {
    /* The spare column puts the cells of a column in different banks. */
    SHARED A_T a_tile[A_ACCESS == TILED ? TILE : 1][TILE + 1];
    SHARED B_T b_tile[B_ACCESS == TILED ? TILE : 1][TILE + 1];
    const INDEX across = (SIZE(0) + TILE - 1) / TILE, down = (SIZE(1) + TILE - 1) / TILE;
    const INDEX column = (INDEX)GROUP_ID % across * TILE;
    const INDEX row = (INDEX)GROUP_ID / across % down * TILE;
    INDEX rest = (INDEX)GROUP_ID / across / down;
    LOCATE(2, rest)

    A_T x[CELLS];
    B_T y[CELLS];
    EACH_CELL x[k] = FETCH(A_ACCESS, a, 1), y[k] = FETCH(B_ACCESS, b, 2);
    EACH_CELL {
        if (A_ACCESS == TILED) a_tile[OUTER][INNER] = x[k];
        if (B_ACCESS == TILED) b_tile[OUTER][INNER] = y[k];
    }
    BARRIER();
    EACH_CELL {
        if (A_ACCESS == TILED) x[k] = a_tile[INNER][OUTER];
        if (B_ACCESS == TILED) y[k] = b_tile[INNER][OUTER];
        if (INSIDE(INNER, OUTER))
            out[PLACE(0, INNER, OUTER)] = evaluate(A_ACCESS == BY_VALUE ? a_value : (T)A_WIDEN(x[k]),
                                                   B_ACCESS == BY_VALUE ? b_value : (T)B_WIDEN(y[k]), alpha);
    }
}

#endif
