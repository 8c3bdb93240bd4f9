DEVICE f32 not_a_number() { return __uint_as_float(0x7fc00000u); }

// Target is what a sample's label means.
struct Target {
  i64 label;

  DEVICE bool ignored() const { return IGNORE && label == IGNORED_LABEL; }
  DEVICE bool counts() const { return !ignored() && u64(label) < u64(COUNT); }
  DEVICE f32 weight(const f32* weights) const { return !counts() ? 0 : WEIGHTS ? weights[label] : 1; }
};
