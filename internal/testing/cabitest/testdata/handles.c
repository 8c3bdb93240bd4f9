// A library that only counts its handles.
static int live;

int countLive(void) { return live; }
int make(int count) { live += count; return 0; }
int use(int count) { return count > live; }
int release(int count) { live -= count; return 0; }
