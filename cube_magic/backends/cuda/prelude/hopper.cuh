// A CUtensorMap.
struct alignas(64) TileMap { u64 opaque[16]; };

// threadIdx.x, in a form that lets the compiler keep what follows from the plane alone in uniform registers.
template <u32 Width> __device__ u32 position_by_plane() {
  const u32 plane = __shfl_sync(0xffffffff, threadIdx.x >> 5, 0);
  __builtin_assume(plane < Width / 32);
  return plane << 5 | (threadIdx.x & 31);
}

__device__ inline void proxy_fence_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void proxy_fence_global() { asm volatile("fence.proxy.async;" ::: "memory"); }

__device__ inline u32 unit_in_cube() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }

// True in one of the units that have not left: the last to write its number in a spare shared word.
__device__ inline bool is_elected(void* word) {
  atomicExch((u32*)word, unit_in_cube());
  __barrier_sync(0);
  const bool wins = *(volatile u32*)word == unit_in_cube();
  __barrier_sync(0);
  return wins;
}

// One unit does it, since initialising a barrier object twice is undefined. A branch here would cost registers.
template <int Arrivals, int Count> __device__ void barriers_init(u32 first, bool is_chosen) {
  for (int i = 0; i < Count; ++i)
    asm volatile("{ .reg .pred chosen; setp.ne.u32 chosen, %2, 0; @chosen mbarrier.init.shared::cta.b64 [%0], %1; }"
                 :: "r"(first + 8 * i), "n"(Arrivals), "r"(u32(is_chosen)) : "memory");
  proxy_fence_shared();
}

__device__ inline void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
}

// Arrives, and keeps the phase open until copies have brought that many bytes.
__device__ inline void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "r"(bytes) : "memory");
}

__device__ inline void barrier_wait(u32 barrier, u32 parity) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
               "@!over bra again; }" :: "r"(barrier), "r"(parity) : "memory");
}

__device__ inline bool barrier_try(u32 barrier, u32 parity) {
  u32 is_over;
  asm volatile("{ .reg .pred over; mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2; selp.u32 %0, 1, 0, over; }"
               : "=r"(is_over) : "r"(barrier), "r"(parity) : "memory");
  return is_over;
}

// After a fault the awaited arrival may never come, so a unit that has waited for long tells and listens.
template <class Own> __device__ __forceinline__ void barrier_wait_or_fault(u32 barrier, u32 parity, const Own& fault, const u32* claim) {
  for (u32 tries = 0; !barrier_try(barrier, parity); ++tries) {
    if (__builtin_expect(tries < 64 && !fault.site, 1)) continue;
    fault.report();
    if (launch_has_faulted(claim)) return;
  }
}

template <int Units> __device__ void named_sync(u32 number) {
  asm volatile("barrier.sync %0, %1;" :: "r"(number), "n"(Units) : "memory");
}

template <int Units> __device__ void named_arrive(u32 number) {
  asm volatile("barrier.arrive %0, %1;" :: "r"(number), "n"(Units) : "memory");
}

template <int Count> __device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count));
}

template <int Count> __device__ void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count));
}

__device__ inline void tiles_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int Pending> __device__ void tiles_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(Pending) : "memory");
}

// Also until the tiles are in their arrays.
template <int Pending> __device__ void tiles_land() {
  asm volatile("cp.async.bulk.wait_group %0;" :: "n"(Pending) : "memory");
}

// A cube's shared memory must outlive the copies that read it.
struct TileStores {
  __device__ __forceinline__ ~TileStores() { tiles_commit(); tiles_wait<0>(); }
};

// Where `wgmma` finds a matrix. `layout` has the strides and the swizzle.
__device__ inline u64 matrix_descriptor(u32 address, u64 layout) {
  return layout & 0xffffffff00000000 | u32(layout) + (address >> 4 & 0x3fff);
}

template <int Pending> __device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
}

// Keeps the uses of a result below its wait.
template <int Count> __device__ __forceinline__ Vector<f32, Count> waited_for(Vector<f32, Count> sums) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums.lane[i]) :: "memory");
  return sums;
}
