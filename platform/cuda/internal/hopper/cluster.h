// The instructions by which the blocks of a cluster work together. An address means the same place in each block.

// Other blocks may use this thread's new barriers after this and sync_cluster.
DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// It orders no other accesses to memory.
DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

DEVICE void barrier_arrive_in_block_if(bool condition, u32 barrier, u32 block) {
  asm volatile(
      "{ .reg .pred p; .reg .u32 at; setp.ne.u32 p, %2, 0; mapa.shared::cluster.u32 at, %0, %1;"
      " @p mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(barrier),
      "r"(block), "r"((u32)condition)
      : "memory");
}

// Loads a box into each of the first BLOCKS blocks, and counts it at the barrier of each.
template <int BLOCKS>
DEVICE void multicast_2d(u32 to, const TensorMap& map, u32 barrier, int x, int y) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "h"(u16((1 << BLOCKS) - 1))
      : "memory");
}
