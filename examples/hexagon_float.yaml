# The float layers of a small language model, on Hexagon.
defaults:
  targets: [hexagon-v68, hexagon-v75]
  dtypes: float32

kernels:
  - name: token_norm
    op: rms_norm
    shapes: {x: [1, 576], gamma: [576], residual: [1, 576]}

  - name: token_gate
    op: elementwise
    shapes: {gate: [1, 1536], up: [1, 1536]}
    dtypes: float16
    attrs: {expr: silu(gate) * up}

  - name: token_probabilities
    op: softmax
    shapes: {x: [1, 49152]}

  - name: token_rotation
    op: rope
    shapes:
      x: [1, 1, 960]
      cos: [2048, 32]
      sin: [2048, 32]
      positions: [1]
      k_cache: [1, 3, 2048, 64]
      v_cache: [1, 3, 2048, 64]
    attrs: {heads: 9}

  - name: token_attention
    op: attention
    shapes: {q: [1, 1, 576], k: [1, 3, 256, 64], v: [1, 3, 256, 64], lengths: [1]}
    dtypes: float16
    attrs: {heads: 9, causal: true, cores: 4}
    targets: [hexagon-v73]

  - name: token_projection_${weights}
    op: matmul
    matrix: {weights: [int4, int8]}
    shapes: {a: [1, 1536], b: [1536, 576], b_scales: [48, 576]}
    dtypes: {a: float16, b: $weights}
    attrs: {block_size: 32}
    targets: [hexagon-v73]
