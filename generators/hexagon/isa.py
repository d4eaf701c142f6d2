"""The HVX instructions that generators use, each defined once by its C spelling, its result and its operands.

A name is the mnemonic, followed by the lanes' type where there are several forms: b, h or w, with u for unsigned.
The dot products also give their meaning in numpy, which the tests compare with the emulator.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernwright.generators.hexagon.builder import VECTOR, Value
from kernwright.generators.hexagon.builder.values import INT, PAIR, POINTER, PREDICATE, VOID, Callee
from kernwright.targets.hexagon import Chip

V, W, Q, R = VECTOR, PAIR, PREDICATE, INT
"""These are the letters of Qualcomm's manual for a vector, a pair of vectors, a predicate and a scalar register."""

# Constants and halves of pairs
vzero = Callee("Q6_V_vzero", V, ())
vsplat_b = Callee("Q6_Vb_vsplat_R", V, (R,))
vsplat_h = Callee("Q6_Vh_vsplat_R", V, (R,))
vsplat_w = Callee("Q6_V_vsplat_R", V, (R,))
vcombine = Callee("Q6_W_vcombine_VV", W, (V, V))
lo = Callee("Q6_V_lo_W", V, (W,))
hi = Callee("Q6_V_hi_W", V, (W,))
vextract = Callee("Q6_R_vextract_VR", R, (V, R))

# Predicates and bitwise logic
vsetq = Callee("Q6_Q_vsetq_R", Q, (R,))
vsetq2 = Callee("Q6_Q_vsetq2_R", Q, (R,))
and_q = Callee("Q6_Q_and_QQ", Q, (Q, Q))
or_q = Callee("Q6_Q_or_QQ", Q, (Q, Q))
not_q = Callee("Q6_Q_not_Q", Q, (Q,))
and_not = Callee("Q6_Q_and_QQn", Q, (Q, Q))
vcmp_gt_ub = Callee("Q6_Q_vcmp_gt_VubVub", Q, (V, V))
vcmp_gt_b = Callee("Q6_Q_vcmp_gt_VbVb", Q, (V, V))
vcmp_gt_h = Callee("Q6_Q_vcmp_gt_VhVh", Q, (V, V))
vcmp_gt_w = Callee("Q6_Q_vcmp_gt_VwVw", Q, (V, V))
vand_to_predicate = Callee("Q6_Q_vand_VR", Q, (V, R))
vand_predicate = Callee("Q6_V_vand_QV", V, (Q, V))
vmux = Callee("Q6_V_vmux_QVV", V, (Q, V, V))
vand = Callee("Q6_V_vand_VV", V, (V, V))
vor = Callee("Q6_V_vor_VV", V, (V, V))
vnot = Callee("Q6_V_vnot_V", V, (V,))
vxor = Callee("Q6_V_vxor_VV", V, (V, V))

# Permutes
vror = Callee("Q6_V_vror_VR", V, (V, R))
valign = Callee("Q6_V_valign_VVR", V, (V, V, R))
valign_immediate = Callee("Q6_V_valign_VVI", V, (V, V, R))
vlalign = Callee("Q6_V_vlalign_VVR", V, (V, V, R))
vshuff = Callee("Q6_W_vshuff_VVR", W, (V, V, R))
vdeal = Callee("Q6_W_vdeal_VVR", W, (V, V, R))
vshuff_b = Callee("Q6_Vb_vshuff_Vb", V, (V,))
vshuff_h = Callee("Q6_Vh_vshuff_Vh", V, (V,))
vdeal_h = Callee("Q6_Vh_vdeal_Vh", V, (V,))
vdeal_b = Callee("Q6_Vb_vdeal_Vb", V, (V,))
vshuffe_b = Callee("Q6_Vb_vshuffe_VbVb", V, (V, V))
vshuffe_h = Callee("Q6_Vh_vshuffe_VhVh", V, (V, V))
vshuffo_h = Callee("Q6_Vh_vshuffo_VhVh", V, (V, V))
vshuffoe_b = Callee("Q6_Wb_vshuffoe_VbVb", W, (V, V))
vshuffoe_h = Callee("Q6_Wh_vshuffoe_VhVh", W, (V, V))
vdelta = Callee("Q6_V_vdelta_VV", V, (V, V))
vrdelta = Callee("Q6_V_vrdelta_VV", V, (V, V))
vlut16 = Callee("Q6_Wh_vlut16_VbVhI", W, (V, V, R))
vlut32 = Callee("Q6_Vb_vlut32_VbVbI", V, (V, V, R))
vlut32_or = Callee("Q6_Vb_vlut32or_VbVbVbI", V, (V, V, V, R))
vpacke_b = Callee("Q6_Vb_vpacke_VhVh", V, (V, V))
vpacke_h = Callee("Q6_Vh_vpacke_VwVw", V, (V, V))
vpacko_h = Callee("Q6_Vh_vpacko_VwVw", V, (V, V))
vpack_h_sat = Callee("Q6_Vh_vpack_VwVw_sat", V, (V, V))
vunpack_b = Callee("Q6_Wh_vunpack_Vb", W, (V,))
vunpack_ub = Callee("Q6_Wuh_vunpack_Vub", W, (V,))
vzxt_ub = Callee("Q6_Wuh_vzxt_Vub", W, (V,))
vunpack_h = Callee("Q6_Ww_vunpack_Vh", W, (V,))

# Additions and comparisons
vabs_w = Callee("Q6_Vw_vabs_Vw", V, (V,))
vadd_b = Callee("Q6_Vb_vadd_VbVb", V, (V, V))
vadd_h = Callee("Q6_Vh_vadd_VhVh", V, (V, V))
vadd_w = Callee("Q6_Vw_vadd_VwVw", V, (V, V))
vadd_h_pair = Callee("Q6_Wh_vadd_WhWh", W, (W, W))
vadd_ub_wide = Callee("Q6_Wh_vadd_VubVub", W, (V, V))
vadd_acc_ub_wide = Callee("Q6_Wh_vaddacc_WhVubVub", W, (W, V, V))
vadd_h_sat = Callee("Q6_Vh_vadd_VhVh_sat", V, (V, V))
vsub_b = Callee("Q6_Vb_vsub_VbVb", V, (V, V))
vsub_h = Callee("Q6_Vh_vsub_VhVh", V, (V, V))
vsub_w = Callee("Q6_Vw_vsub_VwVw", V, (V, V))
vsub_ub_wide = Callee("Q6_Wh_vsub_VubVub", W, (V, V))
vnavg_ub = Callee("Q6_Vb_vnavg_VubVub", V, (V, V))
condacc_b = Callee("Q6_Vb_condacc_QVbVb", V, (Q, V, V))
condacc_h = Callee("Q6_Vh_condacc_QVhVh", V, (Q, V, V))
condacc_w = Callee("Q6_Vw_condacc_QVwVw", V, (Q, V, V))
condnac_h = Callee("Q6_Vh_condnac_QVhVh", V, (Q, V, V))
condnac_w = Callee("Q6_Vw_condnac_QVwVw", V, (Q, V, V))
vmax_b = Callee("Q6_Vb_vmax_VbVb", V, (V, V))
vmax_ub = Callee("Q6_Vub_vmax_VubVub", V, (V, V))
vmax_h = Callee("Q6_Vh_vmax_VhVh", V, (V, V))
vmax_w = Callee("Q6_Vw_vmax_VwVw", V, (V, V))
vmin_h = Callee("Q6_Vh_vmin_VhVh", V, (V, V))
vmin_w = Callee("Q6_Vw_vmin_VwVw", V, (V, V))
vsat_h = Callee("Q6_Vh_vsat_VwVw", V, (V, V))
vsatdw = Callee("Q6_Vw_vsatdw_VwVw", V, (V, V))

# Shifts. Those that narrow two vectors into one take the odd lanes' vector first.
vcl0_w = Callee("Q6_Vuw_vcl0_Vuw", V, (V,))
vasl_w = Callee("Q6_Vw_vasl_VwR", V, (V, R))
vasl_acc_w = Callee("Q6_Vw_vaslacc_VwVwR", V, (V, V, R))
vasl_w_by_lane = Callee("Q6_Vw_vasl_VwVw", V, (V, V))
vlsr_w = Callee("Q6_Vuw_vlsr_VuwR", V, (V, R))
vasr_w = Callee("Q6_Vw_vasr_VwVw", V, (V, V))
vasr_w_by_scalar = Callee("Q6_Vw_vasr_VwR", V, (V, R))
vasr_acc_h = Callee("Q6_Vh_vasracc_VhVhR", V, (V, V, R))
vasr_h_rnd_sat = Callee("Q6_Vh_vasr_VwVwR_rnd_sat", V, (V, V, R))
vasr_h_sat = Callee("Q6_Vh_vasr_VwVwR_sat", V, (V, V, R))
vasr_b_rnd_sat = Callee("Q6_Vb_vasr_VhVhR_rnd_sat", V, (V, V, R))
vasr_ub_rnd_sat = Callee("Q6_Vub_vasr_VhVhR_rnd_sat", V, (V, V, R))
vasr_b_sat = Callee("Q6_Vb_vasr_VhVhR_sat", V, (V, V, R))
vasr_ub_sat = Callee("Q6_Vub_vasr_VhVhR_sat", V, (V, V, R))

# Multiplications
vmpy_h_rnd_sat = Callee("Q6_Vh_vmpy_VhVh_s1_rnd_sat", V, (V, V))
vmpy_ub = Callee("Q6_Wuh_vmpy_VubRub", W, (V, R))
vmpy_h_wide = Callee("Q6_Ww_vmpy_VhVh", W, (V, V))
vmpy_h_by_scalar = Callee("Q6_Ww_vmpy_VhRh", W, (V, R))
vmpy_acc_ub = Callee("Q6_Wuh_vmpyacc_WuhVubRub", W, (W, V, R))
vmpy_acc_uh = Callee("Q6_Wuw_vmpyacc_WuwVuhRuh", W, (W, V, R))
vmpyi_h = Callee("Q6_Vh_vmpyi_VhVh", V, (V, V))
vmpyi_w = Callee("Q6_Vw_vmpyi_VwRh", V, (V, R))
vmpyi_acc_h = Callee("Q6_Vh_vmpyiacc_VhVhVh", V, (V, V, V))
vmpyie = Callee("Q6_Vw_vmpyie_VwVuh", V, (V, V))
vmpyie_acc = Callee("Q6_Vw_vmpyieacc_VwVwVuh", V, (V, V, V))
vmpye = Callee("Q6_Vw_vmpye_VwVuh", V, (V, V))
vmpyo_acc_rnd_sat = Callee("Q6_Vw_vmpyoacc_VwVwVh_s1_rnd_sat_shift", V, (V, V, V))
vrmpy_b = Callee("Q6_Vw_vrmpy_VbVb", V, (V, V))
vrmpy_ub = Callee("Q6_Vuw_vrmpy_VubVub", V, (V, V))
vrmpy_ub_b = Callee("Q6_Vw_vrmpy_VubVb", V, (V, V))
vrmpy_by_scalar = Callee("Q6_Vw_vrmpy_VubRb", V, (V, R))
vmpa_b = Callee("Q6_Wh_vmpa_WubRb", W, (W, R))
vmpa_ub = Callee("Q6_Wh_vmpa_WubRub", W, (W, R))

# Scalars
splat_bytes = Callee("__builtin_HEXAGON_S2_vsplatrb", R, (R,))
leading_zeros = Callee("__builtin_clz", R, (R,))

# Memory
vmem_unless = Callee("Q6_vmem_QnRIV", VOID, (Q, POINTER, V))
dcfetch = Callee("__builtin_prefetch", VOID, (POINTER,))


@dataclass(frozen=True)
class DotProduct:
    """Each of 32 lanes multiplies the elements in its word of a vector by a second operand, and adds them to its sum.

    The second operand is one scalar word for all lanes, or the lane's word of another vector.
    """

    instruction: Callee
    vector_dtype: str
    other_dtype: str
    saturates: bool = False

    @property
    def by_scalar(self) -> bool:
        return self.instruction.operands[2] == R

    @property
    def paired(self) -> bool:
        """Whether a lane's two products go to separate vectors of a pair, which are added once the sum is complete."""
        return self.instruction.result == W

    def meaning(self, sums: NDArray[Any], vector: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
        """Return the 32 new sums. `vector` is [32, elements in a word], and so is `other` unless it is one word."""
        exact = sums + (vector.astype(np.int64) * other).sum(axis=-1)
        return np.asarray(exact.clip(-(2**31), 2**31 - 1) if self.saturates else exact).astype(np.int32)

    def per_packet(self, chip: Chip) -> int:
        """Only bytes by a scalar issue twice on every chip. Most others do where the halfword multiplier is wider."""
        if self.by_scalar and self.vector_dtype == "uint8":
            return 2
        return 1 if self.paired else chip.halfword_macs // 64


DOT_PRODUCTS = (
    DotProduct(Callee("Q6_Vuw_vrmpyacc_VuwVubRub", V, (V, V, R)), "uint8", "uint8"),
    DotProduct(Callee("Q6_Vw_vrmpyacc_VwVubRb", V, (V, V, R)), "uint8", "int8"),
    DotProduct(Callee("Q6_Vuw_vrmpyacc_VuwVubVub", V, (V, V, V)), "uint8", "uint8"),
    DotProduct(Callee("Q6_Vw_vrmpyacc_VwVubVb", V, (V, V, V)), "uint8", "int8"),
    DotProduct(Callee("Q6_Vw_vrmpyacc_VwVbVb", V, (V, V, V)), "int8", "int8"),
    DotProduct(Callee("Q6_Vw_vdmpyacc_VwVhRh_sat", V, (V, V, R)), "int16", "int16", saturates=True),
    DotProduct(Callee("Q6_Ww_vmpyacc_WwVhRh", W, (W, V, R)), "int16", "int16"),
)


def dot_product(first: str, second: str, by_scalar: bool, saturates: bool = False) -> DotProduct:
    """Return the instruction for these dtypes. Those of two vectors may come in either order."""
    dtypes = (first, second) if by_scalar or first == "uint8" else (second, first)
    wanted = *dtypes, by_scalar, saturates
    return next(x for x in DOT_PRODUCTS if (x.vector_dtype, x.other_dtype, x.by_scalar, x.saturates) == wanted)


def vrmpy(first: tuple[str, Value], second: tuple[str, Value]) -> Value:
    """Return the dot products of two vectors of bytes, each given with its dtype. Two fit a packet on every chip."""
    (kind, a), (other, b) = sorted((first, second), key=lambda operand: operand[0] != "uint8")
    return (vrmpy_ub_b if kind != other else vrmpy_ub if kind == "uint8" else vrmpy_b)(a, b)


def vrmpy_acc(sums: Value, first: tuple[str, Value], second: tuple[str, Value]) -> Value:
    """Return `sums` plus the dot products of two vectors of bytes, each given with its dtype."""
    unsigned_first = sorted((first, second), key=lambda operand: operand[0] != "uint8")
    return dot_product(first[0], second[0], by_scalar=False).instruction(sums, *(value for _, value in unsigned_first))


def flip_signs(vector: Value) -> Value:
    """Add 128 to each byte, which turns int8 into uint8 and back."""
    return vxor(vector, vsplat_b(128))
