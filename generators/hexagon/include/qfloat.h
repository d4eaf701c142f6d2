#pragma once
#include "hvx.h"
// Defines sf_splat qf_to_sf qf_add qf_add_sf qf_sum qf_difference qf_product sf_add sf_sub sf_mul
// Defines qf_sub qf_mul qf_product_of_halves sf_max sf_min sf_abs sf_neg sf_greater sf_saturate

// Arithmetic on vectors of 32 float32 (sf). HVX computes in qfloat (qf), which has no zero, infinity or NaN, and is
// normalised only by its conversion to sf. Most factors are therefore an sf. clang drops a conversion that feeds a sum.
#pragma clang diagnostic ignored "-Wunused-function"
static inline HVX_Vector sf_splat(float x) { return Q6_V_vsplat_R(((union { float x; int bits; }){x}).bits); }
static inline HVX_Vector qf_to_sf(HVX_Vector x) { return Q6_Vsf_equals_Vqf32(x); }
static inline HVX_Vector qf_add(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vadd_Vqf32Vqf32(a, b); }
static inline HVX_Vector qf_sub(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vsub_Vqf32Vqf32(a, b); }
static inline HVX_Vector qf_add_sf(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vadd_Vqf32Vsf(a, b); }
// These factors must be close to normalised, since their leading zeros are lost to the product's precision.
static inline HVX_Vector qf_mul(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vmpy_Vqf32Vqf32(a, b); }
// Multiplies 64 float16 (hf), and returns the even lanes and then the odd ones.
static inline HVX_VectorPair qf_product_of_halves(HVX_Vector a, HVX_Vector b) { return Q6_Wqf32_vmpy_VhfVhf(a, b); }
// The operands of all that follow are sf.
static inline HVX_Vector qf_sum(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vadd_VsfVsf(a, b); }
static inline HVX_Vector qf_difference(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vsub_VsfVsf(a, b); }
static inline HVX_Vector qf_product(HVX_Vector a, HVX_Vector b) { return Q6_Vqf32_vmpy_VsfVsf(a, b); }
static inline HVX_Vector sf_add(HVX_Vector a, HVX_Vector b) { return qf_to_sf(qf_sum(a, b)); }
static inline HVX_Vector sf_sub(HVX_Vector a, HVX_Vector b) { return qf_to_sf(qf_difference(a, b)); }
static inline HVX_Vector sf_mul(HVX_Vector a, HVX_Vector b) { return qf_to_sf(qf_product(a, b)); }
static inline HVX_Vector sf_max(HVX_Vector a, HVX_Vector b) { return Q6_Vsf_vmax_VsfVsf(a, b); }
static inline HVX_Vector sf_min(HVX_Vector a, HVX_Vector b) { return Q6_Vsf_vmin_VsfVsf(a, b); }
static inline HVX_Vector sf_abs(HVX_Vector x) { return Q6_V_vand_VV(x, Q6_V_vsplat_R(0x7fffffff)); }
static inline HVX_Vector sf_neg(HVX_Vector x) { return Q6_V_vxor_VV(x, Q6_V_vsplat_R(0x80000000)); }
static inline HVX_VectorPred sf_greater(HVX_Vector a, HVX_Vector b) { return Q6_Q_vcmp_gt_VsfVsf(a, b); }
// An overflow has the bits of a NaN. This makes it an infinity.
static inline HVX_Vector sf_saturate(HVX_Vector x) {
  return sf_max(sf_min(x, sf_splat(__builtin_inff())), sf_splat(-__builtin_inff()));
}
