// Element types and conversions, for any GPU and for the host.
//
// The files of this folder are never compiled whole. Each paragraph defines one name, and the printer pastes those that
// a kernel uses after the ones that they use in turn. A vendor's paragraph replaces a portable one of the same name.

#define DEVICE __device__ __forceinline__

using i4 = i8;

using u4 = u8;

using i8 = signed char;

using u8 = unsigned char;

using i16 = short;

using u16 = unsigned short;

using i32 = int;

using u32 = unsigned int;

using i64 = long long;

using u64 = unsigned long long;

using f32 = float;

using f64 = double;

template <int BYTES> struct Sized { using Type = u8; };
template <> struct Sized<2> { using Type = u16; };
template <> struct Sized<4> { using Type = u32; };
template <> struct Sized<8> { using Type = u64; };

template <int BYTES> using Unsigned = typename Sized<BYTES>::Type;

template <class To, class From> DEVICE To bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> DEVICE Unsigned<sizeof(T)> bits_of(T value) { return bitcast<Unsigned<sizeof(T)>>(value); }

// A 4-bit value lives in a byte, an i4 with its sign extended.
template <class T> DEVICE T from_nibble(u32 bits) { return bitcast<T>(u8(bits & 15)); }
template <> DEVICE i8 from_nibble<i8>(u32 bits) { return i8(i32(bits << 28) >> 28); }

// ---- Narrow floats

// The bits of x but for the last few, rounded to nearest even.
template <int DROPPED> DEVICE u32 round_off(f32 x) {
  const u32 bits = bitcast<u32>(x);
  return (x != x ? 0x7FFFFFFF : bits + (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED;
}

struct bf16 {
  u16 bits;
  bf16() = default;
  DEVICE explicit bf16(f32 x) : bits(u16(round_off<16>(x))) {}
  DEVICE operator f32() const { return bitcast<f32>(u32(bits) << 16); }
};

struct tf32 {
  u32 bits;
  tf32() = default;
  DEVICE explicit tf32(f32 x) : bits(round_off<13>(x) << 13) {}
  DEVICE operator f32() const { return bitcast<f32>(bits); }
};

// SIGN, LIMIT (where conversions saturate), INFINITE (0: none) and UNDEFINED (what a NaN becomes) are bit patterns.
template <int MANTISSA, int BIAS, u32 SIGN, u32 LIMIT, u32 INFINITE, u32 UNDEFINED> struct SmallFloat {
  Unsigned<(SIGN > 0x80 ? 2 : 1)> bits;
  SmallFloat() = default;
  DEVICE explicit SmallFloat(f32 x) {
    // In a sum with `shifter`, the last bit that an f32 keeps is that of our subnormals.
    const u32 shifter = (127 + 23 + 1 - BIAS - MANTISSA) << 23;
    const f32 size = fabsf(x);
    u32 code = size < bitcast<f32>((128 - BIAS) << 23) ? bitcast<u32>(size + bitcast<f32>(shifter)) - shifter
                                                       : round_off<23 - MANTISSA>(size) - ((127 - BIAS) << MANTISSA);
    if (code > LIMIT) code = LIMIT;
    if (bitcast<i32>(x) < 0 && (code != 0 || UNDEFINED != SIGN)) code |= SIGN;
    bits = decltype(bits)(x != x ? UNDEFINED : code);
  }
  DEVICE operator f32() const {
    const u32 code = bits & (SIGN - 1);
    f32 size = bitcast<f32>(code << (23 - MANTISSA)) * bitcast<f32>((254 - BIAS) << 23);  // subnormals too
    if (UNDEFINED == SIGN ? bits == SIGN : code > LIMIT) size = bitcast<f32>(0x7FC00000);
    if (INFINITE != 0 && code == INFINITE) size = bitcast<f32>(0x7F800000);
    return bits & SIGN ? -size : size;
  }
  static DEVICE auto pack(f32 low, f32 high) {
    return Unsigned<2 * sizeof(bits)>(SmallFloat(low).bits | u32(SmallFloat(high).bits) << 8 * sizeof bits);
  }
};

using f4e2m1 = SmallFloat<1, 1, 0x8, 0x7, 0, 0x7>;

using f8e4m3 = SmallFloat<3, 7, 0x80, 0x7E, 0, 0x7F>;

using f8e5m2 = SmallFloat<2, 15, 0x80, 0x7B, 0x7C, 0x7F>;

using f8e4m3fnuz = SmallFloat<3, 8, 0x80, 0x7F, 0, 0x80>;

using f8e5m2fnuz = SmallFloat<2, 16, 0x80, 0x7F, 0, 0x80>;

using f16 = SmallFloat<10, 15, 0x8000, 0x7C00, 0x7C00, 0x7FFF>;

// A power of two from 2^-127, which is subnormal as an f32, to 2^127.
struct f8e8m0 {
  u8 bits;
  f8e8m0() = default;
  DEVICE explicit f8e8m0(f32 x) {
    const u32 nearest = (bitcast<u32>(x) + (1 << 22)) >> 23;
    bits = u8(x != x ? 255 : x < 0x1.8p-127f ? 0 : nearest > 254 ? 254 : nearest);
  }
  DEVICE operator f32() const { return bitcast<f32>(bits == 255 ? 0x7FC00000 : bits == 0 ? 1 << 22 : bits << 23); }
};

// Rounds to odd: an inexact result has its last bit set, so that rounding it again is the same as rounding once.
DEVICE f32 sticky_f32(f64 x) {
  const f32 nearest = f32(x);
  if (nearest == x || x != x) return nearest;
  return bitcast<f32>((bitcast<u32>(nearest) - (fabs(f64(nearest)) > fabs(x))) | 1);
}

template <class T> DEVICE f64 sticky_f64(T x) {
  const bool fits = fabs(f64(x)) < 0x1p53 || x % 2048 == 0;
  return f64(fits ? x : (x & ~T(2047)) | 2048);
}

// ---- Floats to integers: truncating and saturating, NaN to 0

template <class T, int BITS = 8 * sizeof(T), class F> DEVICE T saturate(F x) {
  const bool is_signed = T(-1) < T(1);
  const T highest = T(~0ull >> (64 - BITS + is_signed)), lowest = T(is_signed ? ~highest : 0);
  return x != x ? T(0) : x <= F(lowest) ? lowest : x >= F(highest) ? highest : T(x);
}

DEVICE i32 saturate_i32(f32 x) { return saturate<i32>(x); }

DEVICE i32 saturate_between(f32 x, i32 lowest, i32 highest) {
  return minimum(maximum(saturate_i32(x), lowest), highest);
}
