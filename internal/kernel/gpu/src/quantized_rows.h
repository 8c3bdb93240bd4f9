// Where a quantised product finds its terms and puts its results, when A and C are matrices.

struct Place {
  Index at;
  bool inside;
};

DEVICE Place place_in_a(Index batch, Index m, Index k) { return {(batch * M + m) * K + k, true}; }

DEVICE Index place_in_c(Index batch, Index m, Index n) { return (batch * M + m) * N + n; }
