"""Attention: the float GEMM's microkernel for both products, and a softmax of each row between them."""
