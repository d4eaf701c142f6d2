// Calls a kernel under qemu-hexagon. For each request and its buffers on stdin, it writes a report and buffers.
#include "harness.h"

#define MAX_BUFFERS 36
#define MAX_ARGUMENTS 36
#define IN_REGISTERS 6
#define PAGE 0x10000u
#define GUARD 0x1000000u
#define FIRST_BUFFER 0x50000000u

enum { NO_ACCESS = 0, READ = 1, WRITE = 2, EXECUTE = 4, PRIVATE_ANONYMOUS = 0x22 };
enum { SIGBUS = 7, SIGSEGV = 11, SA_SIGINFO = 4, SA_ONSTACK = 0x08000000 };

static struct {
  uint32_t is_part;
  uint32_t against_upper_guard;  // a buffer is shorter than its pages, so it touches only one guard at a time
  uint32_t arguments;
  uint32_t buffers;              // the last is the kernel's stack
  struct { uint32_t bytes, writable; } buffer[MAX_BUFFERS];
  struct { uint32_t is_buffer, value; } argument[MAX_ARGUMENTS];
  char trace[4096];  // the path of the file that probes write
} request;

static struct {
  uint32_t ending, value, line, packets, code_bytes, global_bytes, dma_instructions;
  uint32_t address[MAX_BUFFERS];
} report;

static uint32_t reserved[MAX_BUFFERS];  // where each buffer's lower guard starts

extern char __kernwright_stubs_end[], __kernwright_globals[], __kernwright_globals_end[];
void __kernwright_whole(void), __kernwright_part(void);
uint32_t __kernwright_call(void (*entry)(void), const uint32_t* arguments, uint32_t stack_top, uint32_t* stack_pointer);

static void transfer(uint32_t call, uint32_t address, uint32_t bytes) {
  while (bytes) {
    int32_t moved = system_call(call, call == SYS_WRITE, address, bytes < GUARD ? bytes : GUARD, 0);
    if (moved <= 0) system_call(SYS_EXIT, 1, 0, 0, 0);
    address += moved;
    bytes -= moved;
  }
}

static void reply(enum Ending ending, uint32_t value) {
  report.ending = ending;
  report.value = value;
  transfer(SYS_WRITE, (uint32_t)&report, sizeof report);
  for (uint32_t i = 0; ending == RETURNED && i < request.buffers; ++i) {
    if (request.buffer[i].writable) transfer(SYS_WRITE, report.address[i], request.buffer[i].bytes);
  }
}

void __kernwright_end(enum Ending ending, uint32_t value) {
  reply(ending, value);
  for (;;) system_call(SYS_EXIT, 0, 0, 0, 0);
}

void __kernwright_end_at(enum Ending ending, uint32_t value, uint32_t line) {
  report.line = line;
  __kernwright_end(ending, value);
}

static uint32_t whole_pages(uint32_t bytes) { return (bytes + PAGE - 1) & -PAGE; }

static uint32_t receive_buffer(uint32_t i) {
  uint32_t bytes = request.buffer[i].bytes, pages = whole_pages(bytes);
  // With no hint qemu would move on, and the time model needs every part to see the same addresses.
  uint32_t hint = i ? reserved[i - 1] + whole_pages(request.buffer[i - 1].bytes) + 2 * GUARD : FIRST_BUFFER;
  reserved[i] = system_call(SYS_MMAP, hint, pages + 2 * GUARD, NO_ACCESS, PRIVATE_ANONYMOUS);
  if (reserved[i] > -PAGE) __kernwright_end(NO_MEMORY, 0);
  uint32_t start = reserved[i] + GUARD;
  uint32_t address = request.against_upper_guard ? start + pages - bytes : start;
  system_call(SYS_MPROTECT, start, pages, READ | WRITE, 0);
  transfer(SYS_READ, address, bytes);
  if (!request.buffer[i].writable) system_call(SYS_MPROTECT, start, pages, READ, 0);
  return address;
}

static void on_fault(int signal, const uint32_t* info) {
  (void)signal;
  __kernwright_end(FAULT, info[3]);
}

static void catch_faults(void) {
  static uint64_t stack[8192];
  static const struct { void* base; uint32_t flags, bytes; } alternate = {stack, 0, sizeof stack};
  static const struct { void* handler; uint32_t flags, mask[3]; } action = {on_fault, SA_SIGINFO | SA_ONSTACK, {0}};
  system_call(SYS_SIGALTSTACK, (uint32_t)&alternate, 0, 0, 0);
  system_call(SYS_SIGACTION, SIGSEGV, (uint32_t)&action, 0, 8);
  system_call(SYS_SIGACTION, SIGBUS, (uint32_t)&action, 0, 8);
}

// Called by code that was compiled with -fsanitize=alignment.
struct CheckedAccess { const char* file; uint32_t line, column; const void* type; uint8_t log_alignment; };
void __ubsan_handle_type_mismatch_v1(const struct CheckedAccess* access, uint32_t address) {
  if (access->log_alignment > 3) return;  // vmem drops the low address bits, on a device as it does here
  __kernwright_end_at(MISALIGNED, address, access->line);
}
void __ubsan_handle_alignment_assumption(const struct CheckedAccess* access, uint32_t address) {
  __kernwright_end_at(MISALIGNED, address, access->line);
}

static void serve(void) {
  transfer(SYS_READ, (uint32_t)&request, sizeof request);
  for (uint32_t i = 0; i < request.buffers; ++i) report.address[i] = receive_buffer(i);
  uint32_t arguments[MAX_ARGUMENTS];
  for (uint32_t i = 0; i < MAX_ARGUMENTS; ++i) {
    uint32_t value = request.argument[i].value;
    arguments[i] = request.argument[i].is_buffer ? report.address[value] : value;
  }

  __kernwright_model_packets = __kernwright_half_aligned = 0;
  __kernwright_open_trace(request.trace);
  uint32_t stack = request.buffers - 1, stack_top = report.address[stack] + request.buffer[stack].bytes;
  uint32_t on_stack = request.arguments > IN_REGISTERS + 8 ? (request.arguments - IN_REGISTERS + 1) & -2 : 8;
  volatile uint32_t* further = (uint32_t*)stack_top - on_stack;
  for (uint32_t i = 0; i < on_stack; ++i) further[i] = arguments[IN_REGISTERS + i];
  void (*entry)(void) = request.is_part ? __kernwright_part : __kernwright_whole;
  uint32_t packets = __kernwright_call(entry, arguments, stack_top, (uint32_t*)further);
  report.packets = packets - __kernwright_model_packets;
  __kernwright_require_idle_dma();
  __kernwright_close_trace();
  reply(RETURNED, __kernwright_half_aligned);
  for (uint32_t i = 0; i < request.buffers; ++i) {
    system_call(SYS_MUNMAP, reserved[i], whole_pages(request.buffer[i].bytes) + 2 * GUARD, 0, 0);
  }
}

void __kernwright_start(void) {
  uint32_t code = (uint32_t)__kernwright_code, code_pages = whole_pages((uint32_t)__kernwright_stubs_end - code);
  report.code_bytes = (uint32_t)__kernwright_code_end - code;
  report.global_bytes = __kernwright_globals_end - __kernwright_globals;
  system_call(SYS_MPROTECT, code, code_pages, READ | WRITE | EXECUTE, 0);
  report.dma_instructions = __kernwright_replace_dma();
  system_call(SYS_MPROTECT, code, code_pages, READ | EXECUTE, 0);
  catch_faults();
  for (;;) serve();
}
