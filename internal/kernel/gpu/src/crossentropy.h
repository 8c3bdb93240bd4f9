DEVICE f32 not_a_number() { return __uint_as_float(0x7fc00000u); }

// Target is what a sample's label means.
struct Target {
  i64 label;

  DEVICE bool ignored() const { return IGNORE && label == IGNORED_LABEL; }
  DEVICE bool counts() const { return !ignored() && u64(label) < u64(COUNT); }
  DEVICE f32 weight(const f32* weights) const { return !counts() ? 0 : WEIGHTS ? weights[label] : 1; }
  DEVICE f32 factor(const f32* weights, f32 x) const { return counts() ? x * weight(weights) : not_a_number(); }
  DEVICE f32 loss(const f32* weights, f32 unweighted) const { return ignored() ? 0 : factor(weights, unweighted); }
};

// share_of_loss is that which a weight of 1 has.
DEVICE f32 share_of_loss(const f32* total_weight) { return !MEAN ? 1 : *total_weight == 0 ? 0 : 1 / *total_weight; }
