/* One work-item follows the links. It goes on from where the last launch stopped. */
KERNEL chase(GLOBAL const u64 *links, GLOBAL u64 *place, GLOBAL u64 *end, i32 loads) {
    u64 at = place[0];
    for (i32 load = 0; load < loads; load++) at = links[at];
    place[0] = end[0] = at;
}

/* The least that a kernel can do and still be checked. */
KERNEL mark(GLOBAL u32 *out, u32 value) { out[0] = value; }
