/* Sums rows of PIECES 16-byte pieces. LANES neighbouring work-items share each row. */
typedef VECTOR(u32, 4) Piece;
#define IN_FLIGHT 4

KERNEL gather_rows(GLOBAL const Piece *table, GLOBAL const i32 *indices, GLOBAL u32 *totals,
                   i64 first, i32 rows_each) {
    const u32 teams = GROUP_SIZE / LANES, lane = LOCAL_ID % LANES;
    GLOBAL const i32 *next = indices + first + (i64)GROUP_ID * teams * rows_each + LOCAL_ID / LANES;
    Piece sum = SPLAT(u32, 4, 0);
    for (i32 done = 0; done < rows_each; done += IN_FLIGHT, next += IN_FLIGHT * teams) {
        i64 rows[IN_FLIGHT];
        UNROLL for (int i = 0; i < IN_FLIGHT; i++) rows[i] = (i64)next[i * teams] * PIECES + lane;
        for (int piece = 0; piece < PIECES; piece += LANES) {
            UNROLL for (int i = 0; i < IN_FLIGHT; i++) sum = sum + table[rows[i] + piece];
        }
    }
    totals[GLOBAL_ID] = LANE(u32, sum, 0) + LANE(u32, sum, 1) + LANE(u32, sum, 2) + LANE(u32, sum, 3);
}
