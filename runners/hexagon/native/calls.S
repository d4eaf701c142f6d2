// The trampolines into the kernel, the DMA model and the trace. Each instruction here is a packet of its own.

// qemu counts executed packets in control register 20, a name that the assembler refuses.
.macro read_packets register
  .word 0x6a14c000 + \register
.endm

  .text

// uint32_t __kernwright_call(entry, arguments[6], stack_top, stack_pointer): returns the packets that `entry` executes.
// It runs on its own stack, which holds any further arguments, and whose garbage also fills the vector registers.
  .globl __kernwright_call
__kernwright_call:
  allocframe(#8)
  memd(r29 + #0) = r17:16
  r17 = r0
  r28 = r1
  r29 = r3
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  r3 = add(r2, #-128 * (\n + 2))
  v\n = vmem(r3 + #0)
.endr
.irp n, 0,1,2,3,4,5
  r\n = memw(r28 + #4 * \n)
.endr
  read_packets 16
  callr r17
  read_packets 0
  r0 = sub(r0, r16)
  r0 = add(r0, #-2)  // one read, and the call
  r17:16 = memd(r30 + #-8)
  dealloc_return

// This stub is copied for each DMA instruction, with its two branches filled in. It leaves the kernel's stack alone,
// as clang may release a frame while pointers into it are in use.
  .globl __kernwright_stub
__kernwright_stub:
  memw(##kernel_r31) = r31
  nop  // call __kernwright_enter_model
  r31 = memw(##kernel_r31)
  nop  // jump back

// Keeps every register that C may change, and adds the packets of the stub, of this function and of the model to
// __kernwright_model_packets. The jump to the stub counts as the instruction that it replaced.
.set STUB_PACKETS, 4
.set UNCOUNTED_PACKETS, STUB_PACKETS + 10 + 10  // the packets before the first read, and from the second read on
  .globl __kernwright_enter_model
__kernwright_enter_model:
  memw(##kernel_r29) = r29
  r29 = ##model_stack_top
  allocframe(#160)
  memd(r29 + #0) = r1:0
  memd(r29 + #8) = r3:2
  memd(r29 + #16) = r5:4
  memd(r29 + #24) = r7:6
  memd(r29 + #32) = r9:8
  memd(r29 + #40) = r11:10
  memd(r29 + #48) = r13:12
  read_packets 0
  memw(r29 + #116) = r0
.irp n, 14,15,16,17,18,19,20,21,22,23,24,25,26,27,28
  memw(r29 + #4 * \n) = r\n
.endr
.set at, 120
.irp control, p3:0, sa0, lc0, sa1, lc1, m0, m1, usr
  r0 = \control
  memw(r29 + #at) = r0
  .set at, at + 4
.endr

  r0 = r29
  r1 = r31
  call __kernwright_run_model

.set at, 120
.irp control, p3:0, sa0, lc0, sa1, lc1, m0, m1, usr
  r0 = memw(r29 + #at)
  \control = r0
  .set at, at + 4
.endr
.irp n, 3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28
  r\n = memw(r29 + #4 * \n)
.endr
  r1 = memw(r29 + #116)
  r2 = memw(##__kernwright_model_packets)
  read_packets 0
  r0 = sub(r0, r1)
  r0 = add(r0, add(r2, #UNCOUNTED_PACKETS))
  memw(##__kernwright_model_packets) = r0
  r0 = memw(r29 + #0)
  r1 = memw(r29 + #4)
  r2 = memw(r29 + #8)
  deallocframe
  r29 = memw(##kernel_r29)
  jumpr r31

// Writes out the trace's buffer and empties it, or exits with status 2. It changes only p0 and r31.
.set SYS_WRITE, 64
.set SYS_EXIT, 93
  .globl __kernwright_flush_trace
__kernwright_flush_trace:
.irp n, 0,1,2,6
  memw(##flush_registers + 4 * \n) = r\n
.endr
  r0 = memw(##__kernwright_trace_file)
  r1 = ##__kernwright_trace_buffer
  r2 = memw(##__kernwright_cursor)
  r2 = sub(r2, r1)
  memw(##__kernwright_cursor) = r1
  r6 = #SYS_WRITE
  trap0(#1)
  p0 = cmp.eq(r0, r2)
  if (p0) jump 1f
  r0 = #2
  r6 = #SYS_EXIT
  trap0(#1)
1:
.irp n, 0,1,2,6
  r\n = memw(##flush_registers + 4 * \n)
.endr
  jumpr r31

  .bss
  .p2align 3
  .globl __kernwright_kept, __kernwright_trace_buffer, __kernwright_trace_limit
__kernwright_kept:  // the registers that a probe borrows
  .space 8
flush_registers:
  .space 32
__kernwright_trace_buffer:
  .space 0x40000
__kernwright_trace_limit:  // probes check this once on each loop, so code without one may write on past it
  .space 0x400000
  .space 4096
model_stack_top:
kernel_r29:
  .space 4
kernel_r31:
  .space 4
