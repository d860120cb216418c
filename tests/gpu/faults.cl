/* Planted faults, to prove that the checkers can fail. */
KERNEL overrun(GLOBAL u32 *out) { out[GLOBAL_ID + 1] = 1; }

KERNEL race(GLOBAL u32 *out) {
    SHARED u32 cells[64];
    cells[LOCAL_ID] = LOCAL_ID;
    out[GLOBAL_ID] = cells[63 - LOCAL_ID];
}

KERNEL misaligned(GLOBAL u32 *out) { *(GLOBAL VECTOR(u32, 4) *)(out + 1) = SPLAT(u32, 4, 1); }
