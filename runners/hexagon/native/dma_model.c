// A stand-in for the user DMA engine, which qemu lacks.
//
// Each DMA instruction in the kernel's machine code becomes a jump to a stub that calls the model, so every other
// packet runs as it was compiled. A copy spoils its destination when it is queued and moves its bytes only when the
// kernel waits: a kernel that touches either end too early gets a wrong result.
#include "harness.h"

#define MAX_SITES 1024  // layout.ld leaves room for so many stubs
#define STUB_WORDS 6
#define POLLS_PER_COPY 3  // so that polling once is not waiting

// The instructions, with their register fields cleared. Each is a packet on its own.
#define DMSTART 0xa600c020u
#define DMLINK 0xa600c040u
#define DMRESUME 0xa600c080u
#define DMWAIT 0xa800c020u
#define DMPOLL 0xa800c040u
#define DMPAUSE 0xa800c060u
#define REGISTER_FIELDS 0x001f1f1fu

#define RELEASE 0xa0e0c00cu
#define ADDRESS_FIELD 0x001f0000u
#define NOP 0x7f00c000u
#define JUMP 0x5800c000u
#define CALL 0x5a00c000u

enum { IDLE, RUNNING };

typedef struct Descriptor {
  struct Descriptor* next;
  uint32_t length : 24, type : 2, compressed : 2, bypass : 2, ordered : 1, done : 1;
  const uint8_t* source;
  uint8_t* destination;
  // Only where type is 1:
  uint32_t kind : 8, allocation : 20, padding : 4;
  union {
    struct { uint16_t width, rows, source_stride, destination_stride, source_offset, destination_offset; } narrow;
    struct __attribute__((packed)) { uint32_t width : 24, rows : 16, source_stride : 24, offset : 24; } wide;
  };
} Descriptor;

// The kinds of 2-D descriptor. A wide one keeps its destination's stride in `length`.
enum { NARROW = 0, WIDE = 9 };

// emulator.py has a message for each.
enum DescriptorFault { NOT_AT_16, NOT_AT_32, BAD_TYPE, DONE_ALREADY, ROW_TOO_WIDE, NOT_THE_TAIL, NOT_MODELLED };

typedef struct { uint32_t width, rows, source_stride, destination_stride; } Extent;

extern const uint32_t __kernwright_stub[STUB_WORDS];
extern uint32_t __kernwright_stubs[MAX_SITES][STUB_WORDS];
void __kernwright_enter_model(void);

uint32_t __kernwright_model_packets, __kernwright_half_aligned;
static uint32_t replaced[MAX_SITES];
static Descriptor *pending, *paused;
static uint32_t polls;

static uint32_t branch(uint32_t opcode, const uint32_t* from, const void* to) {
  uint32_t words = (const uint32_t*)to - from;
  return opcode | (words >> 13 & 0x1ff) << 16 | (words & 0x1fff) << 1;
}

static int is_dma(uint32_t word) {
  uint32_t op = word & ~REGISTER_FIELDS;
  return op == DMSTART || op == DMLINK || op == DMRESUME || op == DMWAIT || op == DMPOLL || op == DMPAUSE;
}

uint32_t __kernwright_replace_dma(void) {
  uint32_t sites = 0;
  for (uint32_t* word = __kernwright_code; word < __kernwright_code_end && sites < MAX_SITES; ++word) {
    // qemu 7.2 takes `release` for a locked store, which clears p0. The model sees every store without it.
    if ((*word & ~ADDRESS_FIELD) == RELEASE) *word = NOP;
    if (!is_dma(*word)) continue;
    uint32_t* stub = __kernwright_stubs[sites];
    for (int i = 0; i < STUB_WORDS; ++i) stub[i] = __kernwright_stub[i];
    stub[2] = branch(CALL, stub + 2, __kernwright_enter_model);
    stub[5] = branch(JUMP, stub + 5, word + 1);
    replaced[sites++] = *word;
    *word = branch(JUMP, word, stub);
  }
  return sites;
}

// A stride of 0 stands for the first number that its field cannot hold.
static uint32_t stride(uint32_t field, int bits) { return field ? field : 1u << bits; }

static Extent extent(const Descriptor* copy) {
  if (copy->type == 0) return (Extent){copy->length, 1, copy->length, copy->length};
  if (copy->kind == WIDE) {
    return (Extent){copy->wide.width, copy->wide.rows, stride(copy->wide.source_stride, 24), stride(copy->length, 24)};
  }
  uint32_t from = stride(copy->narrow.source_stride, 16), to = stride(copy->narrow.destination_stride, 16);
  return (Extent){copy->narrow.width, copy->narrow.rows, from, to};
}

static uint32_t bytes_of(const Descriptor* copy) { return extent(copy).width * extent(copy).rows; }

static void require(int holds, const Descriptor* copy, enum DescriptorFault fault) {
  if (!holds) __kernwright_end_at(DMA_DESCRIPTOR, (uint32_t)copy, fault);
}

static void check(const Descriptor* copy) {
  require((uint32_t)copy % 16 == 0, copy, NOT_AT_16);
  require(copy->type <= 1, copy, BAD_TYPE);
  require(!copy->done, copy, DONE_ALREADY);
  require(!copy->compressed, copy, NOT_MODELLED);
  __kernwright_half_aligned += (uint32_t)copy % 32 != 0;
  if (copy->type == 0) return;
  require((uint32_t)copy % 32 == 0, copy, NOT_AT_32);
  uint32_t offsets = copy->narrow.source_offset | copy->narrow.destination_offset;
  require((copy->kind == NARROW || copy->kind == WIDE) && !copy->padding && !offsets, copy, NOT_MODELLED);
  Extent size = extent(copy);
  require(size.width <= size.source_stride && size.width <= size.destination_stride, copy, ROW_TOO_WIDE);
}

static const Descriptor* last_pending(void) {
  const Descriptor* last = pending;
  while (last->next) last = last->next;
  return last;
}

// Whether a copy that is ahead of this one in the queue has yet to read some of its destination.
static int is_still_needed(const Descriptor* copy) {
  Extent own = extent(copy);
  const uint8_t* end = copy->destination + (own.rows - 1) * own.destination_stride + own.width;
  for (const Descriptor* ahead = pending; ahead && ahead != copy; ahead = ahead->next) {
    Extent other = extent(ahead);
    const uint8_t* source_end = ahead->source + (other.rows - 1) * other.source_stride + other.width;
    if (ahead->source < end && copy->destination < source_end) return 1;
  }
  return 0;
}

static void move(const Descriptor* copy, uint8_t flipped_bits) {
  Extent size = extent(copy);
  for (uint32_t row = 0; row < size.rows; ++row) {
    const uint8_t* from = copy->source + row * size.source_stride;
    uint8_t* to = copy->destination + row * size.destination_stride;
    uint32_t at = 0;
    if (((uint32_t)from | (uint32_t)to) % 8 == 0) {
      uint64_t flipped = flipped_bits * 0x0101010101010101u;
      for (; at + 8 <= size.width; at += 8) *(uint64_t*)(to + at) = *(const uint64_t*)(from + at) ^ flipped;
    }
    for (; at < size.width; ++at) to[at] = from[at] ^ flipped_bits;
  }
}

static void queue(Descriptor* first) {
  if (!pending) pending = first;
  for (const Descriptor* copy = first; copy; copy = copy->next) {
    check(copy);
    __kernwright_trace(DMA_QUEUED, bytes_of(copy));
    if (!is_still_needed(copy)) move(copy, 0x5b);
  }
}

static void finish_one(void) {
  __kernwright_trace(DMA_AWAITED, bytes_of(pending));
  move(pending, 0);
  pending->done = 1;
  pending = pending->next;
  polls = 0;
}

void __kernwright_require_idle_dma(void) {
  if (pending || paused) __kernwright_end(DMA_UNFINISHED, 0);
  polls = 0;
}

// `registers` holds the kernel's r0 to r28, and is restored to it.
void __kernwright_run_model(uint32_t* registers, const uint32_t* within_stub) {
  uint32_t word = replaced[(within_stub - __kernwright_stubs[0]) / STUB_WORDS];
  Descriptor* first = (Descriptor*)registers[word >> 16 & 31];
  Descriptor* second = (Descriptor*)registers[word >> 8 & 31];
  uint32_t* result = &registers[word & 31];
  switch (word & ~REGISTER_FIELDS) {
    case DMSTART:
      if (pending) __kernwright_end(DMA_BUSY, 0);
      queue(first);
      break;
    case DMLINK:
      require(!pending || first == last_pending(), second, NOT_THE_TAIL);
      first->next = second;
      queue(second);
      break;
    case DMPOLL:
      if (pending && ++polls == POLLS_PER_COPY) finish_one();
      *result = pending ? (uint32_t)pending | RUNNING : IDLE;
      break;
    case DMWAIT:
      while (pending) finish_one();
      *result = IDLE;
      break;
    case DMPAUSE:
      *result = pending ? (uint32_t)pending | RUNNING : IDLE;
      if (pending) paused = pending;
      pending = 0;
      break;
    case DMRESUME:
      if (pending) __kernwright_end(DMA_BUSY, 0);
      pending = paused;
      paused = 0;
      break;
  }
}
