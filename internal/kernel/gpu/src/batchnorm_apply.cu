// Each block takes TRIPS adjacent chunks. After a summing pass the blocks start from the end of the tensor,
// which is still in the cache.
RESIDENT_KERNEL(THREADS, APPLY_RESIDENT) batchnorm_apply(PARAMETERS, void*) {
  const Index BLOCKS = (chunks(APPLY_PACKS) + TRIPS - 1) / TRIPS * TILES;
  if (block_index() >= BLOCKS) return;
  Index block = TRAINING ? BLOCKS - 1 - block_index() : block_index();
  Place place(block % TILES);
  if (!place.inside()) return;
  ApplyPass pass(OPERANDS, place);
  ROLLED for (int trip = 0; trip < TRIPS; trip++) {
    Index chunk = block / TILES * TRIPS + trip;
    if (chunks(APPLY_PACKS) % TRIPS == 0 || chunk < chunks(APPLY_PACKS)) visit<APPLY_PACKS>(pass, place, chunk);
  }
}
