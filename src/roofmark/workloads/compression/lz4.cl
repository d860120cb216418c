/* Raw LZ4 blocks, a work-group to a chunk.
 *
 * A source chunk starts on 16 bytes, and the 16 bytes after it may be read. Chunks are at most
 * 16 MiB, so no length overflows. Every branch around a barrier is taken by all lanes alike.
 */
#define MIN_MATCH 4u
#define MAX_OFFSET 65535u
#define LAST_LITERALS 5u /* A block ends with this many literals, */
#define MATCH_MARGIN 12u /* and no match starts nearer to its end than this. */
#define NONE 0xFFFFFFFFu

FUNCTION u32 lesser(u32 a, u32 b) { return a < b ? a : b; }
FUNCTION u32 greater(u32 a, u32 b) { return a > b ? a : b; }
FUNCTION u32 lowest_bit(u32 x) { return 31 - LEADING_ZEROS(x & (0 - x)); }

/* Byte i comes from `from[i % period]`. Each lane has several loads in flight. */
#define COPY_WAYS 8
FUNCTION void copy_together(
    GLOBAL u8 *to, GLOBAL const u8 *from, u32 count, u32 period, u32 lanes
) {
    u32 place = LOCAL_ID % period, step = lanes % period;
    for (u32 first = LOCAL_ID; first < count; first += COPY_WAYS * lanes) {
        u32 bytes[COPY_WAYS];
        UNROLL for (u32 way = 0; way < COPY_WAYS; way++) {
            bytes[way] = first + way * lanes < count ? from[place] : 0;
            place += step;
            place -= place >= period ? period : 0;
        }
        UNROLL for (u32 way = 0; way < COPY_WAYS; way++)
            if (first + way * lanes < count) to[first + way * lanes] = (u8)bytes[way];
    }
}

/* ---- Decompression ----
 *
 * Only finding where sequences start is serial, and that costs one shared load for each:
 *   1. The lanes read a window of the stream, and parse a sequence at every byte of it.
 *   2. One lane hops from sequence to sequence through those results.
 *   3. The lanes check the sequences that it found, a lane to each.
 *   4. The lanes write the output in steps, a lane to a byte, however short the sequences are.
 * A sequence too long for a window, and the last, are copied by all lanes instead.
 */
#define WINDOW 512u
#define MAX_SEQUENCES (WINDOW / 3 + 1)
#define MAX_EXTENSIONS 8u /* The most bytes of match length that step 1 follows. */
#define STEP (4u * DECOMPRESS_LANES)
#define LITERAL 0x80000000u /* An origin is this with a byte, or else an output position. */

/* The bytes that a sequence here would take, and make << 16. 0 if it does not end in the window. */
FUNCTION u32 parse_hop(IN_SHARED const u8 *window, u32 start, u32 stop) {
    u32 token = window[start], literals = token >> 4, matched = token & 15, at = start + 1;
    if (literals == 15) {
        if (at >= stop || window[at] == 255) return 0;
        literals += window[at++];
    }
    at += literals + 2;
    u32 more = matched == 15;
    for (u32 taken = 0; more && at < stop && taken < MAX_EXTENSIONS; taken++) {
        u32 byte = window[at++];
        matched += byte;
        more = byte == 255;
    }
    return more || at > stop ? 0 : (at - start) | (literals + matched + MIN_MATCH) << 16;
}

/* Read the rest of a 4-bit length. Returns more than `most` if it is too long or cut short. */
FUNCTION u32 read_length(GLOBAL const u8 *in, u32 *at, u32 size, u32 length, u32 most) {
    u32 more = length == 15;
    while (more && *at < size && length <= most) {
        u32 byte = in[(*at)++];
        length += byte;
        more = byte == 255;
    }
    return more ? most + 1 : length;
}

KERNEL lz4_decompress(
    GLOBAL const u8 *RESTRICT source, GLOBAL const i64 *source_offsets,
    GLOBAL const i64 *source_sizes, GLOBAL u8 *target, GLOBAL const i64 *target_offsets,
    GLOBAL const i64 *target_sizes, GLOBAL i64 *written
) {
    SHARED u32 window_words[WINDOW / 4];
    SHARED u32 hops[WINDOW];
    SHARED u32 starts[MAX_SEQUENCES + 1];  /* In the output. */
    SHARED u32 details[MAX_SEQUENCES + 1]; /* The token's place, then offset and literals' place. */
    SHARED u32 matches[MAX_SEQUENCES];     /* Where the match starts in the output. */
    SHARED u32 origins[STEP];
    SHARED u32 found, corrupt;
    IN_SHARED const u8 *window = (IN_SHARED const u8 *)window_words;

    const u32 lane = LOCAL_ID;
    GLOBAL const u8 *in = source + source_offsets[GROUP_ID];
    GLOBAL u8 *out = target + target_offsets[GROUP_ID];
    const u32 size = (u32)source_sizes[GROUP_ID], room = (u32)target_sizes[GROUP_ID];
    u32 used = 0, made = 0, ended = 0, failed = 0;
    if (lane == 0) corrupt = 0;

    do {
        const u32 base = used & ~3u, stop = lesser(WINDOW, size - base);
        for (u32 word = lane; 4 * word < stop; word += DECOMPRESS_LANES)
            window_words[word] = ((GLOBAL const u32 *)(in + base))[word];
        BARRIER();
        for (u32 at = lane; at < stop; at += DECOMPRESS_LANES)
            hops[at] = parse_hop(window, at, stop);
        BARRIER();

        if (lane == 0) {
            u32 count = 0, at = used - base, position = made, hop = at < stop ? hops[at] : 0;
            while (hop) {
                starts[count] = position;
                details[count++] = at;
                at += hop & 0xFFFF;
                position += hop >> 16;
                hop = at < stop ? hops[at] : 0;
            }
            starts[count] = position;
            details[count] = at;
            found = count;
            if (position > room) corrupt = 1;
        }
        BARRIER();

        const u32 count = found;
        used = base + details[count];
        for (u32 number = lane; number < count; number += DECOMPRESS_LANES) {
            u32 at = details[number], literals = window[at++] >> 4;
            if (literals == 15) literals += window[at++];
            u32 offset = window[at + literals] | (u32)window[at + literals + 1] << 8;
            details[number] = offset | at << 16;
            matches[number] = starts[number] + literals;
            if (offset == 0 || offset > starts[number] + literals) ATOMIC_OR(&corrupt, 1u);
        }
        BARRIER();
        failed = corrupt || size == 0;
        const u32 end = failed ? made : starts[count];

        u32 first = made;
        WHILE_TOGETHER(first < end) {
            /* A sequence makes at least 4 bytes, so a lane's 4 lie in one or two. */
            u32 position = first + 4 * lane, number = 0;
            for (u32 span = count; span > 1; span -= span / 2)
                number += starts[number + span / 2] <= position ? span / 2 : 0;
            UNROLL for (u32 way = 0; way < 4; way++, position++) {
                if (position < end) {
                    number += position >= starts[number + 1];
                    u32 match = matches[number], offset = details[number] & 0xFFFF, origin;
                    if (position < match) {
                        u32 at = (details[number] >> 16) + position - starts[number];
                        origin = LITERAL | window[at];
                    } else {
                        u32 into = position - match;
                        origin = match - offset + (into < offset ? into : into % offset);
                    }
                    origins[4 * lane + way] = origin;
                }
            }
            BARRIER();
            /* An origin inside this step is not written yet, so follow it to its own. */
            u32 bytes[4];
            UNROLL for (u32 way = 0; way < 4; way++) {
                u32 at = way * DECOMPRESS_LANES + lane;
                u32 origin = first + at < end ? origins[at] : LITERAL;
                while (origin - first < STEP) origin = origins[origin - first];
                bytes[way] = origin & LITERAL ? origin : out[origin];
            }
            UNROLL for (u32 way = 0; way < 4; way++) {
                u32 position = first + way * DECOMPRESS_LANES + lane;
                if (position < end) out[position] = (u8)bytes[way];
            }
            first += STEP;
            FULL_BARRIER();
        } END_WHILE(first < end);
        made = end;

        u32 literals = 0, literals_at = 0, matched = 0, offset = 1;
        if (count == 0 && !failed) {
            u32 token = in[used++];
            literals = read_length(in, &used, size, token >> 4, room);
            literals_at = used;
            used += literals;
            failed = literals > room - made || used > size;
            ended = used == size;
            if (!failed && !ended) {
                offset = used + 2 <= size ? in[used] | (u32)in[used + 1] << 8 : 0;
                used += 2;
                matched = read_length(in, &used, size, token & 15, room) + MIN_MATCH;
                failed = !offset || offset > made + literals || matched > room - made - literals;
            }
        }
        failed |= !ended && used >= size;
        if (literals && !failed)
            copy_together(out + made, in + literals_at, literals, NONE, DECOMPRESS_LANES);
        made += literals;
        FULL_BARRIER();
        if (matched && !failed)
            copy_together(out + made, out + made - offset, matched, offset, DECOMPRESS_LANES);
        made += matched;
        FULL_BARRIER();
    } while (!ended && !failed);
    if (lane == 0) written[GROUP_ID] = failed ? -1 : (i64)made;
}

/* ---- Compression ----
 *
 * The input goes by in tiles, a lane to a position:
 *   1. Each lane tries two candidates: the hash table's from before this tile, and from after.
 *   2. One lane picks matches, unless the next position's is longer, and places their sequences.
 *   3. The lanes that were picked write their sequences.
 * The table takes the greatest key, so the stream is the same however the lanes are scheduled.
 */
#define TILE COMPRESS_LANES
#define HASH_BITS 12
#define GOLDEN 2654435761u
#define KEEP_BYTES 512u /* A match this near stays in the table, so it holds where runs begin. */

/* What a lane found: a length, how many of the four bytes before it match too, and an offset. */
#define LENGTH(find) ((find) & 255)
#define BACK(find) ((find) >> 8 & 255)
#define OFFSET(find) ((find) >> 16)

/* How far a lane compares. A match that long ends in a later tile, so it is this one's last. */
FUNCTION u32 reach(u32 lane) { return greater(32, TILE - lane); }

FUNCTION u32 match_start(u32 position, u32 find, u32 anchor) {
    return position - lesser(BACK(find), position - anchor);
}

/* The four bytes at any position, from aligned words. */
FUNCTION u32 four_bytes(GLOBAL const u32 *words, u32 at) {
    return (u32)(((u64)words[at / 4 + 1] << 32 | words[at / 4]) >> 8 * (at % 4));
}

FUNCTION u32 match_length(GLOBAL const u32 *words, u32 at, u32 earlier, u32 most) {
    u32 length = 0, difference = 0;
    while (!difference && length < most) {
        difference = four_bytes(words, at + length) ^ four_bytes(words, earlier + length);
        length += difference ? lowest_bit(difference) / 8 : 4;
    }
    return lesser(length, most);
}

/* A later tile's key is greater, and within a tile an earlier position's. It is its own inverse. */
FUNCTION u32 key_of(u32 position) { return position ^ (TILE - 1); }

FUNCTION u32 extension_bytes(u32 length) { return length < 15 ? 0 : (length - 15) / 255 + 1; }

FUNCTION u32 sequence_bytes(u32 anchor, u32 start, u32 end) {
    u32 literals = start - anchor;
    return 3 + literals + extension_bytes(literals) + extension_bytes(end - start - MIN_MATCH);
}

FUNCTION u32 write_extension(GLOBAL u8 *out, u32 at, u32 length) {
    if (length >= 15) {
        for (length -= 15; length >= 255; length -= 255) out[at++] = 255;
        out[at++] = (u8)length;
    }
    return at;
}

/* Returns where the literals go. */
FUNCTION u32 write_token(GLOBAL u8 *out, u32 at, u32 literals, u32 beyond_least) {
    out[at] = (u8)(lesser(literals, 15) << 4 | lesser(beyond_least, 15));
    return write_extension(out, at + 1, literals);
}

KERNEL lz4_compress(
    GLOBAL const u8 *RESTRICT source, GLOBAL const i64 *source_offsets,
    GLOBAL const i64 *source_sizes, GLOBAL u8 *RESTRICT target, GLOBAL const i64 *target_offsets,
    GLOBAL const i64 *target_sizes, GLOBAL i64 *written
) {
    SHARED u32 table[1 << HASH_BITS];
    SHARED u32 matching[TILE / 32]; /* A bit for each lane that has a match. */
    SHARED u32 finds[TILE + 1];
    SHARED u32 places[TILE], anchors[TILE]; /* Of a picked lane's sequence, and of its literals. */
    SHARED u32 first_picked, last_picked, mismatch;

    const u32 lane = LOCAL_ID;
    GLOBAL const u8 *in = source + source_offsets[GROUP_ID];
    GLOBAL const u32 *words = (GLOBAL const u32 *)in;
    GLOBAL u8 *out = target + target_offsets[GROUP_ID];
    const u32 size = (u32)source_sizes[GROUP_ID], match_stop = size - LAST_LITERALS;
    u32 tile = 0, anchor = 0, made = 0; /* `made` bytes hold the input before `anchor`. */

    for (u32 slot = lane; slot < 1 << HASH_BITS; slot += TILE) table[slot] = 0;
    if (lane == 0) finds[TILE] = 0;
    BARRIER();

    do {
        const u32 position = tile + lane, may_match = position + MATCH_MARGIN <= size;
        const u32 slot = may_match ? four_bytes(words, position) * GOLDEN >> (32 - HASH_BITS) : 0;
        const u32 far = key_of(table[slot]), wanted = may_match && position >= anchor;
        const u32 most = wanted ? lesser(reach(lane), match_stop - position) : MIN_MATCH;
        u32 length = 0, offset = position - far;
        if (may_match && far < position && offset <= MAX_OFFSET)
            length = match_length(words, position, far, most);
        BARRIER();
        if (may_match && !(length >= MIN_MATCH && offset < KEEP_BYTES))
            ATOMIC_MAX(&table[slot], key_of(position));
        if (lane < TILE / 32) matching[lane] = 0;
        BARRIER();

        const u32 near = key_of(table[slot]);
        if (wanted && tile <= near && near < position && length < most) {
            u32 other = match_length(words, position, near, most);
            if (other > length) length = other, offset = position - near;
        }
        u32 find = 0;
        if (wanted && length >= MIN_MATCH) {
            u32 earlier = position - offset, unlike = NONE;
            if (earlier >= 4)
                unlike = four_bytes(words, position - 4) ^ four_bytes(words, earlier - 4);
            find = length | LEADING_ZEROS(unlike) / 8 << 8 | offset << 16;
            ATOMIC_OR(&matching[lane / 32], 1u << lane % 32);
        }
        finds[lane] = find, places[lane] = NONE;
        BARRIER();

        if (lane == 0) {
            u32 from = anchor, at = made, first = NONE, last = NONE;
            for (u32 next = 0; next < TILE;) {
                u32 ahead = matching[next / 32] >> next % 32;
                if (ahead) {
                    last = next + lowest_bit(ahead);
                    while (LENGTH(finds[last + 1]) > LENGTH(finds[last]) + 1) last++;
                    first = lesser(first, last);
                    places[last] = at, anchors[last] = from;
                    next = last + LENGTH(finds[last]);
                    u32 start = match_start(tile + last, finds[last], from);
                    at += sequence_bytes(from, start, tile + next);
                    from = tile + next;
                } else {
                    next = (next | 31) + 1;
                }
            }
            first_picked = first, last_picked = last, mismatch = NONE;
        }
        BARRIER();

        /* The last match may have been cut off, not ended: all lanes follow it further. */
        const u32 first = first_picked, last = last_picked;
        const u32 last_find = last == NONE ? 0 : finds[last];
        u32 end = tile + last + LENGTH(last_find);
        u32 open = last_find && LENGTH(last_find) == reach(last);
        WHILE_TOGETHER(open) {
            u32 at = end + 4 * lane;
            u32 room = open && at < match_stop ? lesser(4, match_stop - at) : 0;
            u32 same = match_length(words, at, at - OFFSET(last_find), room);
            if (same < 4) ATOMIC_MIN(&mismatch, at + same);
            BARRIER();
            open = mismatch == NONE;
            end = open ? end + 4 * TILE : mismatch;
            BARRIER();
        } END_WHILE(open);

        if (places[lane] != NONE) {
            const u32 from = anchors[lane], start = match_start(position, find, from);
            const u32 beyond_least = (lane == last ? end : position + length) - start - MIN_MATCH;
            u32 at = write_token(out, places[lane], start - from, beyond_least);
            for (u32 i = 0; lane != first && i < start - from; i++) out[at + i] = in[from + i];
            at += start - from;
            out[at] = (u8)offset, out[at + 1] = (u8)(offset >> 8);
            write_extension(out, at + 2, beyond_least);
        }
        if (last != NONE) {
            /* Only the first sequence's literals can reach back past this tile. */
            const u32 literals = match_start(tile + first, finds[first], anchor) - anchor;
            GLOBAL u8 *to = out + made + 1 + extension_bytes(literals);
            if (literals > TILE) copy_together(to, in + anchor, literals, NONE, TILE);
            else if (lane < literals) to[lane] = in[anchor + lane];
            const u32 from = anchors[last], start = match_start(tile + last, last_find, from);
            made = places[last] + sequence_bytes(from, start, end);
            anchor = end;
        }
        tile = greater(tile + TILE, anchor / TILE * TILE);
    } while (tile + MATCH_MARGIN <= size);

    const u32 literals = size - anchor, at = made + 1 + extension_bytes(literals);
    copy_together(out + at, in + anchor, literals, NONE, TILE);
    if (lane == 0) {
        write_token(out, made, literals, 0);
        written[GROUP_ID] = at + literals;
    }
}
