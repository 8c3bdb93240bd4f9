// One block makes both passes over a tile, which takes one launch and no workspace.
KERNEL(THREADS) batchnorm_whole(PARAMETERS, void*) {
  if (block_index() >= TILES) return;
  Operands o = OPERANDS;
  Place place(block_index());
  summarize<SumPass>(o, place, 0, 1, [&](Index channel, Total total) { total.finish(o, channel); });
  __syncthreads();
  if (!place.inside()) return;
  ApplyPass pass(o, place);
  ROLLED for (Index chunk = chunks(APPLY_PACKS); chunk > 0; chunk--) {
    visit<APPLY_PACKS>(pass, place, chunk - 1);
  }
}
