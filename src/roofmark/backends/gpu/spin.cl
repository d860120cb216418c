/* Keeps one work-item busy for a number of dependent steps. */
KERNEL spin(GLOBAL u32 *state, i64 steps) {
    u32 x = state[0];
    for (i64 step = 0; step < steps; step++) x = (x ^ x >> 15) * 0x2C1B3C6Du + 1u;
    state[0] = x;
}
