// What the parts of the harness share. Its global names start with two underscores, so no kernel's can clash.
#include <stdint.h>

// How a run ends. emulator.py has the same list.
enum Ending {
  RETURNED,        // value: how many 1-D descriptors were aligned to 16 bytes and not to 32
  NO_MEMORY,
  FAULT,           // value: the address
  MISALIGNED,      // value: the address; line: where
  DMA_UNFINISHED,  // the kernel returned with a copy under way
  DMA_BUSY,        // dmstart or dmresume with a copy under way
  DMA_DESCRIPTOR,  // value: the address of a descriptor that the engine would refuse; line: why
};

enum { SYS_OPENAT = 56, SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 93, SYS_SIGALTSTACK = 132, SYS_SIGACTION = 134 };
enum { SYS_CLOSE = 57, SYS_MUNMAP = 215, SYS_MMAP = 222, SYS_MPROTECT = 226 };

static inline uint32_t system_call(uint32_t number, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  register uint32_t r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
  register uint32_t r4 __asm__("r4") = -1, r5 __asm__("r5") = 0, r6 __asm__("r6") = number;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
  return r0;
}

// layout.ld defines these at the start and the end of the kernel's own code.
extern uint32_t __kernwright_code[], __kernwright_code_end[];

// Sends the report and the writable buffers, and exits.
_Noreturn void __kernwright_end(enum Ending ending, uint32_t value);
_Noreturn void __kernwright_end_at(enum Ending ending, uint32_t value, uint32_t line);

// Replaces the kernel's DMA instructions by jumps to the model, and returns how many there were.
uint32_t __kernwright_replace_dma(void);
void __kernwright_require_idle_dma(void);
extern uint32_t __kernwright_model_packets, __kernwright_half_aligned;

// These do nothing unless the kernel has probes. timing/model.cpp has the same list of events.
enum Event { DMA_QUEUED, DMA_AWAITED };
void __kernwright_open_trace(const char* path);
void __kernwright_trace(enum Event event, uint32_t bytes);
void __kernwright_close_trace(void);
