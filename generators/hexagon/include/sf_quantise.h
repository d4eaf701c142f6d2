#pragma once
#include "sf_div.h"
#include "to_float.h"
// Defines sf_across sf_round_to_byte sf_quantise

// Gives each lane the word that lies `bytes`, a power of two, before or after it in their aligned run of twice that.
static inline HVX_Vector sf_across(HVX_Vector x, int bytes) { return Q6_V_vdelta_VV(x, Q6_Vb_vsplat_R(bytes)); }
// Adding 1.5 * 2^15 leaves a number from -128 to 127 in the second byte, and a half more rounds it.
static inline HVX_Vector sf_round_to_byte(HVX_Vector x, HVX_Vector gain) {
  return qf_to_sf(qf_add_sf(qf_product(x, gain), sf_splat(49152.5f)));
}
// Rounds 128 float32 to int8, in groups of `group` that each take 1/127 of their largest size as their step. Each pair
// has the even and the odd ones of 64 values. A group's bytes are followed by as many more, which repeat these words:
//   0     what a sum of products with unsigned weights, shifted left by `shift`, must be added to to make a qfloat
//   1     the rest of the step, by which the weights' scales are multiplied; twice as float16 if `is_half`
//   2, 3  minus the sum of the rounded values, as a qfloat, for the weights' zero points
__attribute__((always_inline))
static inline HVX_VectorPair sf_quantise(HVX_VectorPair first, HVX_VectorPair second, int group, int weight_bits,
                                         int shift, int is_half) {
  HVX_VectorPair even = Q6_W_vdeal_VVR(Q6_V_lo_W(second), Q6_V_lo_W(first), -4);
  HVX_VectorPair odd = Q6_W_vdeal_VVR(Q6_V_hi_W(second), Q6_V_hi_W(first), -4);
  HVX_Vector x[4] = {Q6_V_lo_W(even), Q6_V_lo_W(odd), Q6_V_hi_W(even), Q6_V_hi_W(odd)};  // a lane has four neighbours
  HVX_Vector peak = sf_splat(0x1p-110f);
  #pragma unroll
  for (int i = 0; i < 4; ++i) peak = Q6_Vw_vmax_VwVw(peak, sf_abs(x[i]));
  #pragma unroll
  for (int bytes = 4; bytes < group; bytes *= 2) peak = Q6_Vw_vmax_VwVw(peak, sf_across(peak, bytes));
  HVX_Vector step = Q6_Vw_vadd_VwVw(sf_mul(peak, sf_splat(1.0f / 127)), Q6_V_vsplat_R(0x1000));
  step = Q6_V_vand_VV(step, Q6_V_vsplat_R(0xffffe000));  // It has the 11 bits of a float16.
  HVX_Vector gain = sf_div(sf_splat(1), step);
  #pragma unroll
  for (int i = 0; i < 4; ++i) x[i] = sf_round_to_byte(x[i], gain);
  HVX_Vector values = Q6_Vb_vshuffo_VbVb(Q6_Vh_vshuffe_VhVh(x[3], x[1]), Q6_Vh_vshuffe_VhVh(x[2], x[0]));

  HVX_Vector less = Q6_Vw_vrmpy_VbVb(values, Q6_Vb_vsplat_R(-1));
  #pragma unroll
  for (int bytes = 4; bytes < group; bytes *= 2) less = Q6_Vw_vadd_VwVw(less, sf_across(less, bytes));
  HVX_Vector exponent = Q6_Vw_vadd_VwVw(sf_exponent(step), Q6_V_vsplat_R(16 - shift));
  HVX_Vector start = Q6_Vw_vaslacc_VwVwR(exponent, less, weight_bits - 1 + shift);
  HVX_Vector rest = Q6_V_vor_VV(Q6_V_vand_VV(step, Q6_V_vsplat_R(0x7fffff)), sf_splat(0x1p14f));
  if (is_half) {
    rest = Q6_Vw_vsub_VwVw(Q6_Vuw_vlsr_VuwR(rest, 13), Q6_V_vsplat_R((127 - 15) << 10));
    rest = Q6_Vh_vshuffe_VhVh(rest, rest);
  }
  HVX_Vector total = qf_product(to_float(Q6_Vw_vabs_Vw(less), less, 0), step);
  HVX_Vector words = Q6_V_lo_W(Q6_W_vshuff_VVR(total, Q6_V_lo_W(Q6_W_vshuff_VVR(rest, start, 4)), 8));
  return Q6_W_vshuff_VVR(words, values, -group);
}
