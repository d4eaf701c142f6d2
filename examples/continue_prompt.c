// Continues a prompt with the decoder `smollm`, under qemu. It needs only the bundle, and no C library.
// The standard input has the weights and then the prompt's tokens, as int32. The new tokens go to the standard output.
#include "kernels.h"

#define NEW_TOKENS 8
#define ALIGNED __attribute__((aligned(SMOLLM_ALIGNMENT)))

static uint8_t weights[SMOLLM_WEIGHTS_BYTES] ALIGNED, cache[SMOLLM_CACHE_BYTES] ALIGNED;
static uint8_t arena[SMOLLM_ARENA_BYTES] ALIGNED;
static float logits[SMOLLM_VOCABULARY] ALIGNED;
static int32_t tokens[SMOLLM_CONTEXT + 1];

enum { READ = 63, WRITE = 64, EXIT = 93 };

static int system_call(int number, int first, void* data, int bytes) {
  register int r0 __asm__("r0") = first, r2 __asm__("r2") = bytes, r6 __asm__("r6") = number;
  register void* r1 __asm__("r1") = data;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r6) : "memory");
  return r0;
}

// Reads up to so many bytes, and returns how many there were.
static int read_input(void* to, int most) {
  int done = 0;
  for (int got; (got = system_call(READ, 0, (char*)to + done, most - done)) > 0;) done += got;
  return done;
}

static int continue_prompt(void) {
  int status = smollm_check_weights(weights, read_input(weights, sizeof weights));
  int position = 0, count = read_input(tokens, sizeof tokens) / sizeof *tokens;
  for (int made = 0; !status && made < NEW_TOKENS; ++made) {
    if ((status = smollm_run(weights, tokens + position, count, position, logits, cache, arena))) break;
    position += count, count = 1;
    int best = 0;
    for (int token = 1; token < SMOLLM_VOCABULARY; ++token) best = logits[token] > logits[best] ? token : best;
    tokens[position] = best;
    system_call(WRITE, 1, tokens + position, sizeof *tokens);
  }
  return status;
}

void _start(void) { system_call(EXIT, -continue_prompt(), 0, 0); }
