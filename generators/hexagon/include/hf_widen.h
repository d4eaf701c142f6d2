#pragma once
#include "qfloat.h"
// Defines hf_mul hf_widen

// These take 64 float16 (hf), and return the even lanes and then the odd ones as float32. Infinity counts as 65,536.
static inline HVX_VectorPair hf_mul(HVX_Vector a, HVX_Vector b) {
  HVX_VectorPair wide = qf_product_of_halves(a, b);
  return Q6_W_vcombine_VV(qf_to_sf(Q6_V_hi_W(wide)), qf_to_sf(Q6_V_lo_W(wide)));
}
// The mask clears the last bit that qfloat implies, so that this is exact.
static inline HVX_VectorPair hf_widen(HVX_Vector x) {
  HVX_VectorPair wide = hf_mul(x, Q6_Vh_vsplat_R(0x3c00));
  HVX_Vector mask = Q6_V_vsplat_R(0xffffe000);
  return Q6_W_vcombine_VV(Q6_V_vand_VV(Q6_V_hi_W(wide), mask), Q6_V_vand_VV(Q6_V_lo_W(wide), mask));
}
