// Moving data, on any GPU. See types.cuh for how these files are read.

template <int BYTES> struct Chunk { struct __attribute__((aligned(BYTES), may_alias)) Type { u32 words[BYTES / 4]; }; };
template <> struct Chunk<2> { typedef u16 __attribute__((may_alias)) Type; };
template <> struct Chunk<1> { typedef u8 Type; };

// One aligned access on each side.
template <int BYTES> DEVICE void copy_bytes(void* to, const void* from) {
  *(typename Chunk<BYTES>::Type*)to = *(const typename Chunk<BYTES>::Type*)from;
}

template <class T> DEVICE T read(const void* from) {
  T value;
  copy_bytes<sizeof(T)>(&value, from);
  return value;
}

template <class T> DEVICE void write(void* to, T value) { copy_bytes<sizeof(T)>(to, &value); }

DEVICE void store_vector(void* to, const void* from) { copy_bytes<16>(to, from); }

DEVICE u32 word(const void* registers) { return read<u32>(registers); }

// `registers[i]` for a narrow type. Reading whole words lets the compiler keep the elements packed.
template <class T> DEVICE T unpack(const T* registers, u32 i) {
  const u32 byte = i * sizeof(T);
  return bitcast<T>(Unsigned<sizeof(T)>(word((const u8*)registers + byte / 4 * 4) >> byte % 4 * 8));
}

// An array of 4-bit elements holds two in each byte, as memory does.
template <class T> DEVICE T unpack_nibble(const T* registers, u32 i) {
  return from_nibble<T>(word(registers + i / 8 * 4) >> i % 8 * 4);
}

DEVICE u8 unpack_byte(const void* registers, u32 i) { return unpack((const u8*)registers, i); }

template <class T> DEVICE T nibble_of(u8 byte, int high) { return from_nibble<T>(byte >> 4 * high); }

template <class T> DEVICE void pack_nibble(T* registers, u32 i, T value) {
  T* const place = registers + i / 8 * 4;
  write(place, (word(place) & ~(15u << i % 8 * 4)) | (bits_of(value) & 15u) << i % 8 * 4);
}

template <class T> DEVICE void convert_pair(T* to, f32 low, f32 high) {
  write(to, Unsigned<2 * sizeof(T)>(u32(T(high).bits) << 8 * sizeof(T) | T(low).bits));
}

// Two 8-bit floats, at an even `i`, become f16. With 5 bits of exponent each is the top half of one already.
template <int EXPONENT> DEVICE void widen_pair(f16* to, const void* registers, u32 i) {
  const u32 bytes = word((const u8*)registers + i / 4 * 4) >> i % 4 * 8;
  const u32 tops = (bytes & 0xFF) << 8 | (bytes & 0xFF00) << 16, sizes = tops >> 1 & 0x3F803F80;
  const u32 undefined = (sizes + 0x00800080) & 0x40004000;
  write(to, EXPONENT == 5 ? tops : halves_times_256((tops & 0x80008000) | sizes | undefined));
}

template <int BYTES> DEVICE u32 swizzle(u32 address) {
  return BYTES > 16 ? address ^ (address >> 3 & (BYTES - 16)) : address;
}

template <u32 SHIFT, u32 MASK, u32... MORE> DEVICE u32 bank_flips(u32 offset) {
  if constexpr (sizeof...(MORE) == 0) return offset >> SHIFT & MASK;
  else return (offset >> SHIFT & MASK) ^ bank_flips<MORE...>(offset);
}

// The swizzle of the sum of two offsets that share no bit. Most of the second becomes an instruction's immediate.
template <u32 SHIFT, u32 MASK, u32... MORE> DEVICE u32 swizzled(u32 of_thread, u32 of_register) {
  constexpr u32 flipped = sizeof...(MORE) == 0 ? MASK : 0x70;
  const u32 a = of_thread ^ bank_flips<SHIFT, MASK, MORE...>(of_thread);
  const u32 b = of_register ^ bank_flips<SHIFT, MASK, MORE...>(of_register);
  return (a ^ (b & flipped)) + (b & ~flipped);
}

template <class T> DEVICE T shuffle_xor(T value, int lane_mask) {
  const auto bits = bits_of(value);
  u64 other = shuffle_word(u32(bits), lane_mask);
  if constexpr (sizeof(T) == 8) other |= u64(shuffle_word(u32(bits >> 32), lane_mask)) << 32;
  return bitcast<T>(decltype(bits)(other));
}

// ---- Vectors of 16 bytes that start anywhere. Only the elements from `lo` to before `hi` exist.

DEVICE const void* bytes_after(const void* start, i64 bytes) { return (const u8*)start + bytes; }

// Given a choice between two elements, LLVM 22 chooses an address instead, and keeps their array in memory.
DEVICE u32 either_word(bool takes_first, u32 first, u32 second) { return takes_first ? first : second; }

// 16 of 32 bytes, from the start of an element of T.
template <class T> DEVICE void shift_down(void* to, const void* from, u32 bytes) {
  u32 w[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) w[i] = word((const u32*)from + i);
#pragma unroll
  for (int i = 0; i < 6; ++i) w[i] = either_word(bytes & 8, w[i + 2], w[i]);
#pragma unroll
  for (int i = 0; i < 5; ++i) w[i] = either_word(bytes & 4, w[i + 1], w[i]);
#pragma unroll
  for (int i = 0; i < 4; ++i) write((u32*)to + i, sizeof(T) < 4 ? u32((u64(w[i + 1]) << 32 | w[i]) >> bytes % 4 * 8) : w[i]);
}

// Loads the two aligned vectors round one, if that is of use and they lie between a tensor's first and last elements.
template <class T> DEVICE bool load_around(T* around, const void* from, i32 lo, i32 hi, const void* first, const void* last) {
  constexpr i32 WIDTH = 16 / sizeof(T);
  const T* const aligned = (const T*)((const u8*)from - u64(from) % 16);
  const bool reads = (lo < WIDTH) & (hi > 0) & (aligned >= first) & (aligned <= (const T*)last - (2 * WIDTH - 1));
  if (reads) copy_bytes<16>(around, aligned), copy_bytes<16>(around + WIDTH, aligned + WIDTH);
  return reads;
}

template <class T> DEVICE void take_shifted(T* to, const T* around, bool is_read, const void* from, i32 lo, i32 hi, T fill) {
  constexpr i32 WIDTH = 16 / sizeof(T);
  if (is_read) {
    shift_down<T>(to, around, u64(from) % 16);
    if (lo <= 0 && hi >= WIDTH) return;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) to[i] = lo <= i && i < hi ? to[i] : fill;
  } else {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) to[i] = lo <= i && i < hi ? read<T>((const T*)from + i) : fill;
  }
}

// Every lane must call it, and each LANES neighbours have neighbouring vectors.
template <int LANES, class T> DEVICE void store_shifted(T* to, const T* registers, i32 lo, i32 hi) {
  constexpr i32 WIDTH = 16 / sizeof(T);
  const i32 seat = thread_index() & (LANES - 1), own = seat * WIDTH;
  // From here on, elements count from the first lane's. The aligned vectors run from `body` to before `tail`.
  const i32 head = lo + own > 0 ? lo + own : 0, end = hi + own < LANES * WIDTH ? hi + own : LANES * WIDTH;
  const i32 ahead = -u32(u64(to)) % 16 / sizeof(T);
  const i32 body = head + ((ahead - head) & (WIDTH - 1)), tail = end - ((end - ahead) & (WIDTH - 1));
  alignas(16) u32 words[8], aligned[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = word((const u32*)registers + i);
    words[i + 4] = shuffle_from<LANES>(i32(words[i]), (seat + 1) & (LANES - 1));
  }
  shift_down<T>(aligned, words, ahead * sizeof(T));
  if (own + ahead >= body && own + ahead < tail) store_vector(to + ahead, aligned);
#pragma unroll
  for (int round = 0; round < 2 * WIDTH; round += LANES) {
    const i32 turn = round + seat, at = turn < WIDTH ? body - WIDTH + turn : tail - WIDTH + turn;
    const u32 byte = (at & (WIDTH - 1)) * sizeof(T);
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 other = shuffle_from<LANES>(i32(words[i]), u32(at) / WIDTH % LANES);
      bits = byte / 4 == i ? other : bits;
    }
    write_if(turn < 2 * WIDTH && at >= head && at < end, to + (at - own), Unsigned<sizeof(T)>(bits >> byte % 4 * 8));
  }
}

template <class T> DEVICE T load_nibble(const u8* byte, int high) { return from_nibble<T>(read<u8>(byte) >> 4 * high); }

// Atomic, since another thread may be storing the byte's other half.
template <class T> DEVICE void store_nibble(u8* byte, int high, T value) {
  atomic_update<u8>(byte, [=](u8 old) { return u8((old & 0xF0 >> 4 * high) | (bits_of(value) & 15) << 4 * high); });
}

// ---- Atomics: relaxed, on global or shared memory, and each returns the old value

// Swaps the aligned word that holds the value until no other thread has come between.
template <class T, class Change> DEVICE T atomic_update(void* place, Change change) {
  using Word = Unsigned<sizeof(T) == 8 ? 8 : 4>;
  using Bits = Unsigned<sizeof(T)>;
  const int offset = u64(place) % sizeof(Word);
  for (Word seen = 0;;) {
    const Bits old = Bits(seen >> 8 * offset);
    const Word flips = Word(old ^ bits_of(change(bitcast<T>(old)))) << 8 * offset;
    const Word found = compare_and_swap<Word>((u8*)place - offset, seen, seen ^ flips);
    if (found == seen) return bitcast<T>(old);
    seen = found;
  }
}

template <class T> constexpr bool is_wide_integer = false;
template <> constexpr bool is_wide_integer<i32> = true;
template <> constexpr bool is_wide_integer<u32> = true;
template <> constexpr bool is_wide_integer<i64> = true;
template <> constexpr bool is_wide_integer<u64> = true;

template <class T> DEVICE T narrow_atomic_add(void* place, T value) {
  return atomic_update<T>(place, [=](T old) { return T(old + value); });
}

template <class T> DEVICE T atomic_add(void* place, T value) {
  if constexpr (is_wide_integer<T>) return T(native_add(place, bits_of(value)));
  else return narrow_atomic_add(place, value);
}
DEVICE f32 atomic_add(void* place, f32 value) { return native_add(place, value); }
DEVICE f64 atomic_add(void* place, f64 value) { return native_add(place, value); }

template <class T> DEVICE T atomic_min(void* place, T value) {
  if constexpr (is_wide_integer<T>) return native_min(place, value);
  else return atomic_update<T>(place, [=](T old) { return precedes(value, old) || value != value ? value : old; });
}

template <class T> DEVICE T atomic_max(void* place, T value) {
  if constexpr (is_wide_integer<T>) return native_max(place, value);
  else return atomic_update<T>(place, [=](T old) { return precedes(old, value) || value != value ? value : old; });
}

template <class T> DEVICE T atomic_and(void* place, T value) {
  if constexpr (sizeof(T) >= 4) return T(native_and(place, bits_of(value)));
  else return atomic_update<T>(place, [=](T old) { return T(old & value); });
}

template <class T> DEVICE T atomic_or(void* place, T value) {
  if constexpr (sizeof(T) >= 4) return T(native_or(place, bits_of(value)));
  else return atomic_update<T>(place, [=](T old) { return T(old | value); });
}

template <class T> DEVICE T atomic_xor(void* place, T value) {
  if constexpr (sizeof(T) >= 4) return T(native_xor(place, bits_of(value)));
  else return atomic_update<T>(place, [=](T old) { return T(old ^ value); });
}

template <class T> DEVICE T atomic_exchange(void* place, T value) {
  if constexpr (sizeof(T) >= 4) return bitcast<T>(native_exchange(place, bits_of(value)));
  else return atomic_update<T>(place, [=](T) { return value; });
}

template <class T> DEVICE T atomic_cas(void* place, T expected, T value) {
  if constexpr (sizeof(T) >= 4) return bitcast<T>(compare_and_swap(place, bits_of(expected), bits_of(value)));
  else return atomic_update<T>(place, [=](T old) { return bits_of(old) == bits_of(expected) ? value : old; });
}
