// Writes what the kernel's probes record to a file. timing/probes.py describes both.
#include "harness.h"

enum { CURRENT_FOLDER = -100, WRITE_AFRESH = 0x241, OWNER_ONLY = 0600 };

extern uint32_t __kernwright_steps[], __kernwright_steps_end[];
extern uint32_t __kernwright_trace_buffer[], __kernwright_trace_limit[];
void __kernwright_flush_trace(void);

uint32_t* __kernwright_cursor = __kernwright_trace_buffer;
uint32_t __kernwright_trace_file;

static void append(uint32_t word) {
  if (__kernwright_cursor > __kernwright_trace_limit) __kernwright_flush_trace();
  *__kernwright_cursor++ = word;
}

void __kernwright_open_trace(const char* path) {
  uint32_t words = __kernwright_steps_end - __kernwright_steps;
  if (!words) return;
  __kernwright_trace_file = system_call(SYS_OPENAT, CURRENT_FOLDER, (uint32_t)path, WRITE_AFRESH, OWNER_ONLY);
  append((uint32_t)__kernwright_steps);
  append(4 * words);
  for (uint32_t i = 0; i < words; ++i) append(__kernwright_steps[i]);
}

void __kernwright_trace(enum Event event, uint32_t bytes) {
  if (!__kernwright_trace_file) return;
  append(event);
  append(bytes);
}

void __kernwright_close_trace(void) {
  if (!__kernwright_trace_file) return;
  __kernwright_flush_trace();
  system_call(SYS_CLOSE, __kernwright_trace_file, 0, 0, 0);
}
