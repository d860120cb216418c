/* CHAINS independent multiply-add chains of WIDTH lanes of T. Every step moves a chain by one.
 * The direction is multiplied by `turn` after each round of STEPS: float16 must go back and
 * forth to stay exact, and the other types keep going.
 */
typedef VECTOR(T, WIDTH) Lanes;

#if HALF
#define STEP(x, m, c) MAD_F16(WIDTH, x, m, c)
#else
#define STEP(x, m, c) MAD(x, m, c)
#endif

KERNEL multiply_add(GLOBAL const Lanes *starts, GLOBAL const Lanes *operands, GLOBAL Lanes *ends,
                    i32 rounds) {
    const i64 items = (i64)GROUP_COUNT * GROUP_SIZE;
    const Lanes factor = operands[0], turn = operands[2], zero = operands[3];
    Lanes addend = operands[1], x[CHAINS];
    UNROLL for (int chain = 0; chain < CHAINS; chain++) x[chain] = starts[chain * items + GLOBAL_ID];

    for (i32 round = 0; round < rounds; round++) {
        _Pragma("unroll 1") for (int step = 0; step < STEPS; step += UNROLLED) {
            UNROLL for (int repeat = 0; repeat < UNROLLED; repeat++) {
                UNROLL for (int chain = 0; chain < CHAINS; chain++)
                    x[chain] = STEP(x[chain], factor, addend);
            }
        }
        addend = STEP(addend, turn, zero);
    }

    UNROLL for (int chain = 0; chain < CHAINS; chain++) ends[chain * items + GLOBAL_ID] = x[chain];
}
